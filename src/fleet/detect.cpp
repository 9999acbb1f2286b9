#include "baton/fleet/detect.h"

#include "baton/engines/adapter.h"
#include "baton/net/http_call.h"

namespace baton::fleet {

net::Task<Result<engines::Engine>> detect_engine(net::Address worker, net::TlsContext tls) {
  constexpr auto kTimeout = std::chrono::seconds(5);
  engines::Answers answers;
  for (const std::string_view path : engines::kEngineProbes) {
    net::HttpCall call(worker, kTimeout, tls);
    auto response = co_await call.fetch("GET", path, "", kTimeout);
    if (!response) co_return std::unexpected(response.error());
    if (response->status == 401)
      co_return fail(ErrorKind::invalid,
                     "it wants a key, which takes a config file with api_key_file");
    if (response->status >= 500)
      co_return fail(ErrorKind::upstream, "{} answered with status {}", path, response->status);
    answers[path] = {response->status, std::move(response->body)};
  }
  if (const auto engine = engines::detect_engine(answers)) co_return *engine;
  co_return fail(ErrorKind::invalid,
                 "it does not answer as SGLang, vLLM or TensorRT-LLM would; give --engine");
}

}  // namespace baton::fleet
