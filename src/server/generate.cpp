#include "generate.h"

#include "baton/base/log.h"

#include "legs.h"
#include "prepare.h"
#include "reply_sender.h"
#include "request_record.h"

namespace baton::server {
namespace {

using generation::FinishReason;

// Passes the workers' tokens to the client as text, up to the end or to a stop string.
net::Task<Result<>> relay(Legs& legs, chat::ReplyText& text, ReplySender& sender,
                          RequestRecord& record) {
  engines::Handoff& handoff = legs.handoff();
  while (true) {
    co_await legs.next();
    if (!record.time_to_first_token && handoff.output_begun()) {
      record.time_to_first_token = Clock::now() - record.received;
    }
    text.push(handoff.new_tokens(), sender.text());
    handoff.new_tokens().clear();
    record.usage.completion_tokens = text.token_count();
    record.usage.cached_tokens = handoff.cached_tokens();

    const auto& ending = handoff.ending();
    const bool failed = ending && !*ending;
    if (!failed && (ending || (text.stopped() && !handoff.waits_for_prefill_only()))) break;
    // Text that came along with a failure is sent before it.
    Result<> sent;
    if (handoff.output_begun()) sent = co_await sender.send_text();
    if (failed) co_return std::unexpected(ending->error());
    if (!sent) co_return sent;
  }
  text.finish(sender.text());
  co_return co_await sender.send_end(text.stopped() ? FinishReason::stop : **handoff.ending(),
                                     record.usage);
}

net::Task<Result<>> generate(Context& context, api::Endpoint endpoint, net::HttpExchange& http,
                             RequestRecord& record) {
  std::optional<Legs> legs;
  bool client_left = false;
  const net::HttpExchange::DisconnectGuard guard(http, [&] {
    client_left = true;
    if (legs) legs->cancel();
  });

  // The body is moved into the pool, so that it is freed there.
  const auto prepared = co_await context.preparation.run(
      [&] { return prepare(context, endpoint, std::exchange(http.request().body, {})); });
  if (!prepared) co_return std::unexpected(prepared.error());
  const PreparedRequest& request = **prepared;
  const api::RequestOptions& options = request.options;
  record.model = request.model.name;
  record.usage.prompt_tokens = request.blocks->tokens();

  auto assignment = co_await request.model.fleet.route(request.blocks, options.sampling.max_tokens);
  if (!assignment) co_return std::unexpected(assignment.error());
  if (client_left) co_return fail(ErrorKind::cancelled, "the client closed the connection");
  record.note_route(*assignment);

  legs.emplace(context.config.timeouts, *prepared, std::move(*assignment));
  chat::ReplyText text(request.model.text.tokenizer(), options.text, options.sampling);
  ReplySender sender(http, {endpoint, record.id, record.model, std::time(nullptr)}, options);
  co_return co_await relay(*legs, text, sender, record);
}

}  // namespace

net::Task<> serve_generation(Context& context, api::Endpoint endpoint, net::HttpExchange& http) {
  const Metrics::InFlight in_flight(context.metrics);
  RequestRecord record(http.request());
  http.add_header("x-request-id", record.id);

  record.outcome = co_await generate(context, endpoint, http, record);
  if (!record.outcome) co_await send_error(http, record.outcome.error());

  context.metrics.count(record);
  if (record.failed_on_worker()) {
    log::write(log::Level::warning, record.describe());
  } else if (context.config.log_requests) {
    log::write(log::Level::info, record.describe());
  }
}

}  // namespace baton::server
