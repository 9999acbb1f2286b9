#include "generate.h"

#include "baton/base/log.h"

#include "legs.h"
#include "prepare.h"
#include "reply_sender.h"
#include "request_record.h"

namespace baton::server {
namespace {

using generation::FinishReason;

net::Task<> await_progress(Legs& legs, RequestRecord& record) {
  co_await legs.next();
  if (!record.first_output && legs.handoff().output_begun()) record.first_output = Clock::now();
  record.usage.cached_tokens = legs.handoff().cached_tokens().value_or(0);
  record.reported_hit = legs.handoff().cached_tokens();
}

void take_output(engines::Output& output, chat::ReplyText& text, ReplySender& sender) {
  const std::size_t shown_before = text.shown_token_count();
  text.push(output.tokens, sender.text());
  output.logprobs.resize(std::min(output.logprobs.size(), text.shown_token_count() - shown_before));
  std::ranges::move(output.logprobs, std::back_inserter(sender.logprobs()));
  output.tokens.clear();
  output.logprobs.clear();
}

// Passes the workers' tokens to the client as text, up to the end or to a stop string.
net::Task<Result<>> relay_tokens(Legs& legs, chat::ReplyText& text, ReplySender& sender,
                                 RequestRecord& record) {
  engines::Handoff& handoff = legs.handoff();
  while (true) {
    co_await await_progress(legs, record);
    take_output(handoff.output(), text, sender);
    record.usage.completion_tokens = text.token_count();

    const auto& ending = handoff.ending();
    const bool failed = ending && !*ending;
    if (!failed && (ending || text.stopped())) break;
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

// Passes the engine's own reply on.
net::Task<Result<>> relay_passthrough(Legs& legs, bool stream, net::HttpExchange& http,
                                      RequestRecord& record) {
  engines::Handoff& handoff = legs.handoff();
  while (true) {
    co_await await_progress(legs, record);
    record.usage = handoff.usage().value_or(record.usage);
    std::vector<std::string> relayed = std::exchange(handoff.output().relayed, {});
    // Copied, since it can come about while we write.
    const std::optional<engines::Handoff::Ending> ending = handoff.ending();
    const bool complete = ending && *ending;
    if (!stream && complete) co_return co_await send_relayed_body(http, std::move(relayed.back()));

    // What came with a failure is sent before it, unless it would look like a clean finish.
    Result<> sent;
    if (stream && (complete || (!relayed.empty() && !handoff.output_finished())))
      sent = co_await send_relayed_events(http, std::move(relayed), complete);
    if (ending && !complete) co_return std::unexpected(ending->error());
    if (complete || !sent) co_return sent;
  }
}

net::Task<Result<>> generate(Context& context, api::Endpoint endpoint, net::HttpExchange& http,
                             RequestRecord& record) {
  std::optional<fleet::Wait> wait;
  std::optional<Legs> legs;
  bool client_left = false;
  const net::HttpExchange::DisconnectGuard guard(http, [&] {
    client_left = true;
    if (wait) wait->cancel();
    if (legs) legs->cancel();
  });

  // The body is moved into the pool, so that it is freed there.
  const auto prepared = co_await context.preparation.run(
      [&] { return prepare(context, endpoint, std::exchange(http.request().body, {})); });
  if (!prepared) co_return std::unexpected(prepared.error());
  const PreparedRequest& request = **prepared;
  ServedModel& model = request.model;
  record.note_request(model.settings, request.job);

  const Error left{ErrorKind::cancelled, "the client closed the connection"};
  if (client_left) co_return std::unexpected(left);
  context.recent.keep(record);
  const TimePoint deadline = Clock::now() + context.config.timeouts.first_token;
  auto assignment = co_await wait.emplace(model.fleet).route(request.routing, deadline);
  if (!assignment) co_return std::unexpected(assignment.error());
  if (client_left) co_return std::unexpected(left);
  record.note_route(assignment->route);
  context.recent.keep(record);

  const api::ReplyHeading heading{endpoint, record.id, request.model_name, std::time(nullptr)};
  legs.emplace(context, *prepared, std::move(*assignment), heading.reply_id());
  if (request.job.mode == engines::Mode::tokens) {
    const api::RequestOptions& options = request.options;
    chat::ReplyText text(model.text.tokenizer(), options.text, options.sampling);
    ReplySender sender(http, heading, options, model.text.tokenizer());
    co_return co_await relay_tokens(*legs, text, sender, record);
  }

  const Result<> outcome = co_await relay_passthrough(*legs, request.job.stream, http, record);
  if (const auto& usage = legs->handoff().usage(); usage && request.rendered_twice) {
    model.rendering.compare(model.settings.name, request.has_tools, request.job.prompt_tokens,
                            usage->prompt_tokens);
  }
  co_return outcome;
}

}  // namespace

net::Task<> serve_generation(Context& context, api::Endpoint endpoint, net::HttpExchange& http) {
  const Metrics::InFlight in_flight(context.metrics);
  RequestRecord record(http.request());
  http.add_header("x-request-id", record.id);

  record.outcome = co_await generate(context, endpoint, http, record);
  if (!record.outcome) co_await send_error(http, record.outcome.error());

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
