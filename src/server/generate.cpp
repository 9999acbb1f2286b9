#include "generate.h"

#include "baton/base/log.h"

#include "choice.h"

namespace baton::server {
namespace {

// A request's choices, which run side by side. The first failure ends them all.
class Choices {
 public:
  Choices(Context& context, const std::shared_ptr<const PreparedRequest>& request,
          ReplySender& sender, RequestRecord& record)
      : samples_(request->samples) {
    while (all_.size() < request->prompts.size() * samples_) {
      all_.emplace_back(context, request, all_.size(), sender, record);
    }
  }

  net::Task<Result<>> run() {
    running_ = all_.size();
    for (std::size_t index = 1; index < all_.size(); ++index) {
      net::EventLoop::current().spawn(run_one(all_[index]));
    }
    co_await run_one(all_[0]);
    while (running_ > 0) co_await one_ended_.wait();
    co_return outcome_;
  }

  void cancel() {
    for (Choice& choice : all_) choice.cancel();
  }

  // A prompt counts once, however many samples it has.
  generation::Usage usage() const {
    generation::Usage sum;
    for (std::size_t index = 0; index < all_.size(); ++index) {
      const generation::Usage& own = all_[index].usage();
      sum.completion_tokens += own.completion_tokens;
      sum.reasoning_tokens += own.reasoning_tokens;
      if (index % samples_ != 0) continue;
      sum.prompt_tokens += own.prompt_tokens;
      sum.cached_tokens += own.cached_tokens;
    }
    return sum;
  }

 private:
  // Nothing may be thrown past this, since the others still use the request.
  net::Task<> run_one(Choice& choice) {
    Result<> outcome;
    try {
      outcome = co_await choice.run();
    } catch (const std::exception& exception) {
      outcome = fail(ErrorKind::internal, "internal error: {}", exception.what());
    }
    if (!outcome && outcome_) {
      outcome_ = std::move(outcome);
      cancel();
    }
    --running_;
    one_ended_.notify();
  }

  std::size_t samples_;
  std::deque<Choice> all_;
  std::size_t running_ = 0;
  net::Wakeup one_ended_;
  Result<> outcome_;
};

net::Task<Result<>> generate(Context& context, api::Protocol protocol, net::HttpExchange& http,
                             ReplySender& sender, RequestRecord& record) {
  // The body is moved into the pool, so that it is freed there.
  const auto prepared = co_await context.preparation.run(
      [&] { return prepare(context, protocol, std::exchange(http.request().body, {})); });
  if (!prepared) co_return std::unexpected(prepared.error());
  record.note_request(**prepared);
  context.recent.keep(record);

  sender.begin(*prepared, record.id);
  Choices choices(context, *prepared, sender, record);
  const net::HttpExchange::DisconnectGuard guard(http, [&] { choices.cancel(); });
  const Result<> outcome = co_await choices.run();
  record.usage = choices.usage();
  if (!outcome) co_return outcome;
  co_return co_await sender.send_end(record.usage);
}

}  // namespace

net::Task<> serve_generation(Context& context, api::Protocol protocol, net::HttpExchange& http) {
  const Metrics::InFlight in_flight(context.metrics);
  RequestRecord record(http.request());
  http.add_header("x-request-id", record.id);
  if (protocol == api::Protocol::messages) http.add_header("request-id", record.id);

  ReplySender sender(http, protocol);
  record.outcome = co_await generate(context, protocol, http, sender, record);
  if (!record.outcome) co_await sender.send_failure(record.outcome.error());

  record.ended = Clock::now();
  context.metrics.count(record);
  if (record.failed_on_worker()) {
    log::write(log::Level::warning, record.describe());
  } else if (context.config.log_requests) {
    log::write(log::Level::info, record.describe());
  }
  context.recent.keep(std::move(record));
}

}  // namespace baton::server
