#include "trial_sender.h"

#include "baton/base/json_writer.h"

#include "request_body.h"

namespace baton::server {
namespace {

void write_message(JsonWriter& json, std::string_view role, std::string_view text) {
  json.begin_object().field("role", role).field("content", text).end_object();
}

}  // namespace

std::string TrialSender::make_text(Path path) const {
  const engines::WorkerFacts& facts = path.first.facts;
  const std::size_t block =
      std::max({facts.layout.page_size, facts.event_page_size, std::size_t{16}});
  const std::size_t tokens = std::min(4 * block, *facts.context_tokens / 2);
  std::string text;
  while (model_.text.encode_raw(text, "").size() < tokens) text += random_id() + ' ';
  return text;
}

net::Task<Result<TrialSender::Outcome>> TrialSender::send(Path path, std::string text,
                                                          std::string salt) {
  std::string body;
  JsonWriter json(body);
  json.begin_object()
      .field("model", model_.settings.name)
      .field("max_tokens", 2)
      .field("ignore_eos", true);
  if (!salt.empty()) json.field("cache_salt", salt);
  if (model_.text.takes_chats()) {
    write_message(json.key("messages").begin_array(), "user", text);
    json.end_array();
  } else {
    json.field("prompt", text);
  }
  json.end_object();
  const auto request = catching([&] { return prepare_either(context_, body); });
  if (!request) co_return std::unexpected(request.error());

  const std::shared_ptr<const PreparedPrompt> prompt(*request, (*request)->prompts.data());
  routing::Request wanted = prompt->routing;
  wanted.allowed.assign(model_.fleet.roster()->workers.size(), false);
  for (const fleet::Worker* worker : {&path.first, path.decode}) {
    if (worker == nullptr) continue;
    if (const auto refusal = worker->why_not(prompt->job)) co_return std::unexpected(*refusal);
    wanted.allowed[worker->id] = true;
  }
  fleet::Wait wait(model_.fleet);
  auto assignment =
      co_await wait.route(std::move(wanted), Clock::now() + context_.config.timeouts.queue);
  if (!assignment) co_return std::unexpected(assignment.error());
  if (assignment->prefill.rank) assignment->prefill.rank = 0;

  Legs legs(context_, *request, prompt, 0, std::move(*assignment), "check", "");
  engines::Handoff& handoff = legs.handoff();
  while (!handoff.ending()) {
    handoff.output() = {};
    co_await legs.next();
  }
  if (!*handoff.ending()) co_return std::unexpected(handoff.ending()->error());
  co_return Outcome{handoff.cached_tokens(), handoff.handed_nothing_over()};
}

net::Task<std::optional<std::size_t>> TrialSender::compare_ids(const fleet::Worker& worker) {
  std::string body;
  JsonWriter json(body);
  json.begin_object().field("model", worker.facts.model_name).key("messages").begin_array();
  write_message(json, "user", "Is 1234.5 > 99?\n\n  Say it's so, in 한국어 🙂");
  write_message(json, "assistant", "Yes.");
  write_message(json, "user", "Why?");
  json.end_array().end_object();

  const fleet::WorkerConfig& config = worker.config;
  net::HttpCall call(config.address, context_.config.timeouts.connect, config.tls);
  fleet::authorize(call, config.keys.api);
  const auto answer =
      co_await call.fetch("POST", "/tokenize", body, context_.config.timeouts.probe);
  if (!answer || answer->status != 200) co_return std::nullopt;
  const auto difference = catching([&] {
    const auto ours = api::read_prompt_ids(api::Endpoint::chat, parse_body(body), model_.text, "");
    const auto theirs = parse_body(answer->body).token_ids("tokens", JsonFields::kMaxInt);
    if (theirs.empty()) throw_invalid("it gave no ids");
    return ours == theirs
               ? SIZE_MAX
               : static_cast<std::size_t>(std::ranges::mismatch(ours, theirs).in1 - ours.begin());
  });
  co_return difference ? std::optional(*difference) : std::nullopt;
}

}  // namespace baton::server
