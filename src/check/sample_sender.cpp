#include "sample_sender.h"

#include "baton/api/prompts.h"
#include "baton/base/json_writer.h"
#include "baton/dispatch/dispatch.h"
#include "baton/request/body_reader.h"
#include "baton/request/prepare.h"

namespace baton::check {
namespace {

using request::parse_body;

// Drops the output, and keeps the cache hit.
struct HitSink final : dispatch::Sink {
  Result<Flow> take(dispatch::Progress& progress) override {
    cached_tokens = progress.cached_tokens;
    return Flow::wants_more;
  }
  bool can_restart() const override { return true; }
  void restart() override { cached_tokens.reset(); }

  std::optional<std::size_t> cached_tokens;
};

void write_message(JsonWriter& json, std::string_view role, std::string_view text) {
  json.begin_object().field("role", role).field("content", text).end_object();
}

}  // namespace

std::string SampleSender::make_text(Path path) const {
  const engines::WorkerFacts& facts = path.first.facts;
  const std::size_t block =
      std::max({facts.layout.page_size, facts.event_page_size, std::size_t{16}});
  const std::size_t tokens = std::min(4 * block, *facts.context_tokens / 2);
  std::string text;
  while (model_.text.count_tokens(text, "") < tokens) text += random_id() + ' ';
  return text;
}

net::Task<Result<SampleSender::Outcome>> SampleSender::send(Path path, std::string text,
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
  request::Tenant nobody({});
  const auto prepared = catching([&] {
    const JsonFields fields = parse_body(body);
    return request::prepare(models_.find(fields.required_string("model")), {nobody},
                            api::chat_or_completion(fields), fields, "check");
  });
  if (!prepared) co_return std::unexpected(prepared.error());

  const auto& missing_handoffs = model_.backend.shared->missing_handoffs;
  const std::uint64_t missing_before = missing_handoffs;
  const auto hit = co_await run(path, *prepared->prompts[0]);
  if (!hit) co_return std::unexpected(hit.error());
  co_return Outcome{*hit, missing_handoffs > missing_before};
}

net::Task<Result<>> SampleSender::send_batch(const fleet::Worker& worker) {
  std::string body;
  JsonWriter json(body);
  json.begin_object().field("model", model_.settings.name).field("input", "A text");
  json.field("query", "A question").key("documents").raw(R"(["A text"])").end_object();
  request::Tenant nobody({});
  const auto batch = catching([&] {
    return request::prepare_batch({model_}, {nobody}, model_.settings.task, parse_body(body));
  });
  if (!batch) co_return std::unexpected(batch.error());
  if (const auto sent = co_await run({worker}, *batch->parts[0].work); !sent)
    co_return std::unexpected(sent.error());
  co_return {};
}

net::Task<Result<std::optional<std::size_t>>> SampleSender::run(Path path,
                                                                dispatch::Work sample_work) {
  const auto work = std::make_shared<dispatch::Work>(std::move(sample_work));
  work->routing.may_fetch = work->routing.may_use_decode = false;
  work->routing.must_hand_off = path.decode != nullptr;
  work->routing.allowed.assign(model_.fleet.roster()->workers.size(), false);
  for (const fleet::Worker* worker : {&path.first, path.decode}) {
    if (worker == nullptr) continue;
    if (const auto refusal = worker->why_not(work->job)) co_return std::unexpected(*refusal);
    work->routing.allowed[worker->id] = true;
  }
  HitSink sink;
  dispatch::Dispatch sample(model_.backend,
                            {.work = work,
                             .request_id = "check",
                             .fingerprint = random_u64(),
                             .received = Clock::now(),
                             .rank = path.rank},
                            sink, {});
  if (const Result<> served = co_await sample.run(); !served)
    co_return std::unexpected(served.error());
  co_return sink.cached_tokens;
}

net::Task<std::optional<std::size_t>> SampleSender::compare_ids(const fleet::Worker& worker) {
  std::string body;
  JsonWriter json(body);
  constexpr std::string_view kText = "Is 1234.5 > 99?\n\n  Say it's so, in 한국어 🙂";
  const engines::EngineTraits& engine = worker.config.engine->traits;
  json.begin_object();
  if (engine.tokenizes_chats && model_.takes_chats()) {
    json.field("model", worker.facts.model_name).key("messages").begin_array();
    write_message(json, "user", kText);
    write_message(json, "assistant", "Yes.");
    write_message(json, "user", "Why?");
    json.end_array();
    // The engines disagree on whether this model thinks unless it is asked to.
    if (model_.text.tool_format() == "deepseek_v4")
      json.key("chat_template_kwargs").raw(R"({"thinking": false})");
  } else {
    json.field("prompt", kText);
  }
  json.end_object();

  const auto answer = co_await post(worker, engine.tokenize_path, body);
  if (!answer) co_return std::nullopt;
  const auto difference = catching([&] {
    const auto ours = api::read_prompt_ids(parse_body(body), model_.text, "");
    const auto theirs = parse_body(*answer).token_ids("tokens", JsonFields::kMaxInt);
    if (theirs.empty()) throw_invalid("it gave no ids");
    return ours == theirs
               ? SIZE_MAX
               : static_cast<std::size_t>(std::ranges::mismatch(ours, theirs).in1 - ours.begin());
  });
  co_return difference ? std::optional(*difference) : std::nullopt;
}

net::Task<std::optional<std::string>> SampleSender::try_decode(const fleet::Worker& worker) {
  const auto trial = worker.config.engine->write_decode_trial(worker.facts);
  if (!trial) co_return std::nullopt;
  const auto answer = co_await post(worker, trial->path, '{' + trial->fields + '}');
  if (!answer) co_return std::nullopt;
  JsonParser parser;
  co_return worker.config.engine->judge_decode_trial(parser.parse(*answer).value_or(Json()));
}

net::Task<std::optional<std::string>> SampleSender::post(const fleet::Worker& worker,
                                                         std::string_view path, std::string body) {
  const fleet::WorkerConfig& config = worker.config;
  net::HttpCall call(config.address, timeouts_.connect, config.tls);
  fleet::authorize(call, config.keys.api);
  auto answer = co_await call.fetch("POST", path, std::move(body), timeouts_.probe);
  if (!answer || answer->status != 200) co_return std::nullopt;
  co_return std::move(answer->body);
}

}  // namespace baton::check
