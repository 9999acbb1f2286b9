#pragma once

#include "gpu/device.h"
#include "gpu/launches.h"

namespace baton::kv {

// Runs our kernels on a stream of its own.
class Copier {
 public:
  explicit Copier(const Device& device, Stream::Priority priority = Stream::Priority::urgent);

  // Uploads their tables, in place of the last. The stream must be idle.
  void load(const Launches& launches);
  void load(const Launches& from, const Launches& to);
  // Of the launches that were loaded last.
  void start(CUfunction kernel, const Launches& launches, std::size_t frame, std::uint64_t slot,
             kernels::Word16 stamp);
  // Copies a frame from pool to pool, with the two that were loaded last.
  void start_copy(const Launches& from, const Launches& to, std::size_t frame);
  // Whether a scatter since the last call found its stamp. One that did not has written nothing.
  // The stream must be idle.
  bool take_verdict();

  const Stream& stream() const { return stream_; }

 private:
  void upload(const Launches& launches, std::uint64_t offset);
  void launch(CUfunction kernel, std::uint32_t blocks, void* job) const;

  const Device& device_;
  Stream stream_;
  PinnedBuffer verdict_;
  PinnedBuffer host_tables_;
  DeviceBuffer tables_;
};

}  // namespace baton::kv
