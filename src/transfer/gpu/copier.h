#pragma once

#include "gpu/device.h"
#include "gpu/frames.h"

namespace baton::kv {

// Runs gathers and scatters on a stream of its own, one at a time: the stream must be idle before
// the next is started.
class Copier {
 public:
  explicit Copier(const Device& device);

  void start(CUfunction kernel, const Launch& launch, std::uint64_t frame, kernels::Word16 stamp);
  // Of a scatter that has finished. If false, it has written nothing.
  bool found_stamp() const;

  const Stream& stream() const { return stream_; }

 private:
  Stream stream_;
  PinnedBuffer verdict_;
  PinnedBuffer host_tables_;
  DeviceBuffer tables_;
};

}  // namespace baton::kv
