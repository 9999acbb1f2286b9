// While one thread captures a graph in global mode, as PyTorch does, CUDA forbids many calls to all
// other threads, and one such call spoils the capture.

#include "processes.h"

namespace baton::kv::test {

void check_capture(Report& report) {
  const Case what = one_to_one(2, report.is_small() ? 640 : 40'000);
  Prefill prefill(what, "prefill");
  name_host("decode");
  Receiver receiver(usual_options);
  Target target(what);
  const Device& device = Device::get(0);
  const Device::Current current(device);
  const MoreCuda more;
  const DeviceBuffer buffer(device, 1024);
  const Stream stream;

  for (const std::string name : {"a pair's first request", "its second request"}) {
    check(more.cuStreamBeginCapture(stream.get(), CU_STREAM_CAPTURE_MODE_GLOBAL), "capture");
    check(cuda().cuMemsetD8Async(buffer.address(), 1, 1024, stream.get()), "capture a call");
    const std::string result = outcome(target.fetch(receiver, prefill.offer()));
    CUgraph graph = nullptr;
    const CUresult captured = more.cuStreamEndCapture(stream.get(), &graph);
    require_ok(result, name);
    check(captured, ("end a capture after " + name).c_str());
    more.cuGraphDestroy(graph);
    require_ok(target.pools.take(target.prompt), name);
    report.text(name, "it arrived, and the capture is whole");
  }
}

}  // namespace baton::kv::test
