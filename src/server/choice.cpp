#include "choice.h"

#include "baton/chat/reply_reader.h"

namespace baton::server {

Choice::Choice(Context& context, std::shared_ptr<const PreparedRequest> request, std::size_t index,
               ReplySender& sender, RequestRecord& record)
    : context_(context),
      request_(std::move(request)),
      index_(index),
      prompt_(request_->prompts[index / request_->samples]),
      sender_(sender),
      record_(record),
      usage_{.prompt_tokens = prompt_.job.prompt_tokens},
      wait_(request_->model.fleet) {}

net::Task<Result<>> Choice::run() {
  Result<> outcome = co_await route();
  if (outcome) {
    outcome =
        co_await (prompt_.job.mode == engines::Mode::tokens ? relay_tokens() : relay_passthrough());
  }
  // After a stop string the workers are still at it.
  legs_.reset();
  co_return outcome;
}

void Choice::cancel() {
  cancelled_ = true;
  wait_.cancel();
  if (legs_) legs_->cancel();
}

net::Task<Result<>> Choice::route() {
  const Error left{ErrorKind::cancelled, "the client closed the connection"};
  if (cancelled_) co_return std::unexpected(left);
  const TimePoint deadline = Clock::now() + context_.config.timeouts.first_token;
  auto assignment = co_await wait_.route(prompt_.routing, deadline);
  if (!assignment) co_return std::unexpected(assignment.error());
  if (cancelled_) co_return std::unexpected(left);

  if (index_ % request_->samples == 0) record_.predicted_hit += assignment->route.predicted_hit;
  if (!record_.route) {
    record_.note_route(assignment->route);
    context_.recent.keep(record_);
  }
  legs_.emplace(context_, request_, index_, std::move(*assignment),
                api::reply_id(request_->terms.protocol, record_.id));
  co_return {};
}

net::Task<> Choice::await_progress() {
  co_await legs_->next();
  const engines::Handoff& handoff = legs_->handoff();
  if (!record_.first_output && handoff.output_begun()) record_.first_output = Clock::now();
  usage_.cached_tokens = handoff.cached_tokens().value_or(0);
  if (index_ == 0) record_.reported_hit = handoff.cached_tokens();
}

// Passes the workers' tokens to the client as a reply's parts, up to the end or to a stop string.
net::Task<Result<>> Choice::relay_tokens() {
  engines::Handoff& handoff = legs_->handoff();
  chat::Reply& reply = sender_.reply(index_);
  chat::ReplyReader reader(request_->model.text, prompt_.plan, request_->text, prompt_.job.sampling,
                           reply);
  while (true) {
    co_await await_progress();
    engines::Output& output = handoff.output();
    reader.push(output.tokens, output.logprobs);
    output.tokens.clear();
    output.logprobs.clear();
    usage_.completion_tokens = reply.tokens;
    usage_.reasoning_tokens = reply.reasoning_tokens;

    const auto& ending = handoff.ending();
    const bool failed = ending && !*ending;
    if (ending && !failed) reader.finish(**ending);
    // Text that came along with a failure is sent before it, but no finish is.
    if (failed) reply.finish.reset();
    Result<> sent;
    if (handoff.output_begun() || reply.finish) sent = co_await sender_.send_progress(index_);
    if (failed) co_return std::unexpected(ending->error());
    if (!sent || reply.finish) co_return sent;
  }
}

// Passes the engine's own reply on.
net::Task<Result<>> Choice::relay_passthrough() {
  engines::Handoff& handoff = legs_->handoff();
  const engines::Job& job = prompt_.job;
  while (true) {
    co_await await_progress();
    std::vector<std::string> relayed = std::exchange(handoff.output().relayed, {});
    // Copied, since it can come about while we write.
    const std::optional<engines::Handoff::Ending> ending = handoff.ending();
    const bool complete = ending && *ending;
    usage_ = handoff.usage().value_or(usage_);
    if (ending && handoff.usage() && prompt_.rendered_twice) {
      ServedModel& model = request_->model;
      model.rendering.compare(model.settings.name, request_->has_tools, job.prompt_tokens,
                              usage_.prompt_tokens);
    }

    // What came with a failure is sent before it, unless it would look like a clean finish.
    Result<> sent;
    if (complete || (job.stream && !relayed.empty() && !handoff.output_finished())) {
      sent = co_await pass_on(std::move(relayed), complete);
    }
    if (ending && !complete) co_return std::unexpected(ending->error());
    if (complete || !sent) co_return sent;
  }
}

net::Task<Result<>> Choice::pass_on(std::vector<std::string> relayed, bool complete) {
  if (!api::is_translated(request_->terms.protocol))
    return sender_.send_relayed(std::move(relayed), complete);
  chat::Reply& reply = sender_.reply(index_);
  for (const std::string& event : relayed) api::read_relayed(event, reply);
  if (complete) reply.end(**legs_->handoff().ending());
  return sender_.send_progress(index_);
}

}  // namespace baton::server
