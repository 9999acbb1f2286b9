// The API server's replies, as lines: an InferencePool, a list of pods, and then a watch's events.

#include "fleet/kubernetes/pod_watch.h"
#include "fleet/kubernetes/pod_workers.h"
#include "fuzzer.h"

namespace baton::fuzz {

void consume(std::string_view input) {
  using namespace fleet::kubernetes;
  JsonParser parser;
  const Pool pool = catching([&] {
                      return read_pool(value_or_throw(parser.parse(take_part(input, "\n"))));
                    }).value_or(Pool{"app=llm", {8000}});
  const std::string_view page = take_part(input, "\n");

  PodWatch whole;
  PodWatch piecewise;
  for (PodWatch* watch : {&whole, &piecewise}) {
    watch->select(pool.selector);
    watch->take_page(page, {});
  }
  const auto error = catching([&] { return whole.take_events(input); });
  const auto same_error = catching([&] {
    std::optional<std::string> found;
    for (std::size_t at = 0; at < input.size() && !found; at += 7)
      found = piecewise.take_events(input.substr(at, 7));
    return found;
  });
  require(error.has_value() == same_error.has_value() && whole.pods() == piecewise.pods(),
          "it does not matter where a stream is cut");

  const ApiRequest next = whole.begin_request({});
  require(next.path("llm").find_first_of(" \r\n#") == std::string::npos,
          "a reply cannot add to the next request");
  if (error && *error) {
    const Pods before = whole.pods();
    whole.take_refusal(read_error_event(next, "llm", **error));
    require(whole.pods() == before, "an error makes no pod leave");
  }

  const fleet::WorkerConfig entry{.engine = engines::Adapter::all()[0],
                                  .kv_events = net::Address{"pod", 65530},
                                  .pods = std::make_shared<fleet::PodQuery>(fleet::PodQuery{
                                      .role_from_labels = true, .engine_from_labels = true})};
  for (const fleet::WorkerConfig& worker : workers_of(entry, whole.pods(), pool.ports).workers) {
    require(net::Address::parse_url(worker.url(), "http") == worker.address,
            "a worker has a valid address");
    require(whole.pods().at(worker.pod.uid).can_serve, "a worker's pod is ready");
  }
}

}  // namespace baton::fuzz
