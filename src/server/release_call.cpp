#include "release_call.h"

#include "baton/base/log.h"

namespace baton::server {

net::Task<> send_release(std::shared_ptr<const fleet::Worker> prefill, engines::Call release,
                         Duration timeout, std::string reply_id) {
  const fleet::WorkerConfig& config = prefill->config;
  net::HttpCall call(config.address, timeout, config.tls);
  fleet::authorize(call, config.keys.api);
  for (const auto& [name, value] : release.headers) call.add_header(name, value);

  const auto answer =
      co_await call.fetch("POST", release.path, '{' + release.fields + '}', timeout);
  if (answer && answer->status == 200) co_return;
  // A worker acts on a release as it arrives, and answers only when its turn comes. So on a busy
  // one this does not mean that the cache is still held.
  const Error error = answer ? engines::read_refusal(answer->status, answer->body) : answer.error();
  log::warning("{}: prefill worker {} did not confirm the release of its cache: {}", reply_id,
               config.url(), loggable_message(error));
}

}  // namespace baton::server
