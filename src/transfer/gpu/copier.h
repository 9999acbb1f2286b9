#pragma once

#include "gpu/device.h"
#include "gpu/frames.h"

namespace baton::kv {

// Runs gathers and scatters on a stream of its own.
class Copier {
 public:
  explicit Copier(const Device& device, Stream::Priority priority = Stream::Priority::urgent);

  // Uploads their tables, in place of the last. The stream must be idle.
  void load(const Launches& launches);
  // Of the launches that were loaded last.
  void start(CUfunction kernel, const Launches& launches, std::size_t frame, std::uint64_t slot,
             kernels::Word16 stamp);
  // Whether a scatter since the last call found its stamp. One that did not has written nothing.
  // The stream must be idle.
  bool take_verdict();

  const Stream& stream() const { return stream_; }

 private:
  Stream stream_;
  PinnedBuffer verdict_;
  PinnedBuffer host_tables_;
  DeviceBuffer tables_;
};

}  // namespace baton::kv
