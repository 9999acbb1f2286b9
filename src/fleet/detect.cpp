#include "baton/fleet/detect.h"

#include "baton/base/text.h"
#include "baton/net/http_call.h"
#include "baton/net/resolve.h"

#include "worker_source.h"

namespace baton::fleet {

net::Task<Result<const engines::Adapter*>> detect_engine(net::Address worker, net::TlsContext tls) {
  constexpr auto kTimeout = std::chrono::seconds(5);
  for (const engines::Adapter* engine : engines::Adapter::all()) {
    const std::string_view path = engine->traits.detection_path;
    net::HttpCall call(worker, kTimeout, tls);
    auto response = co_await call.fetch("GET", path, "", kTimeout);
    if (!response) co_return std::unexpected(response.error());
    if (response->status == 401)
      co_return fail(ErrorKind::invalid,
                     "it wants a key, which takes a config file with api_key_file");
    if (response->status >= 500)
      co_return fail(ErrorKind::upstream, "{} answered with status {}", path, response->status);
    JsonParser parser;
    if (response->status == 200 &&
        engine->recognises(parser.parse(response->body).value_or(Json())))
      co_return engine;
  }
  co_return fail(ErrorKind::invalid, "it does not answer as any of {} would; give --engine",
                 comma_list(engines::Adapter::names()));
}

WorkerLister make_worker_lister(const std::vector<WorkerConfig>& entries) {
  std::vector<std::pair<WorkerConfig, std::shared_ptr<WorkerSource>>> sources;
  sources.reserve(entries.size());
  for (const WorkerConfig& entry : entries)
    sources.emplace_back(entry, WorkerSource::make(entry, net::resolve));
  return [sources = std::move(sources)]() -> Result<std::vector<WorkerConfig>> {
    std::vector<WorkerConfig> workers;
    std::string problem;
    for (const auto& [entry, source] : sources) {
      source->update();
      source->list(entry, workers);
      if (problem.empty()) problem = source->problem();
    }
    if (!workers.empty()) return workers;
    return fail(ErrorKind::unavailable, "{}", problem.empty() ? "no pod is ready" : problem);
  };
}

}  // namespace baton::fleet
