#include <algorithm>

#include "baton/base/working_set.h"

#include "replies.h"
#include "sglang/sglang.h"

namespace baton::engines {
namespace {

using generation::FinishReason;

FinishReason read_finish(Json reason) {
  const std::string_view type = reason["type"].string().value_or("");
  if (type == "length") return FinishReason::length;
  if (reason["matched"].string() == "NaN happened") throw_upstream("the engine sampled from NaN");
  if (type == "stop") return FinishReason::stop;
  throw Failure(engine_error(reason["status_code"].integer(),
                             reason["message"].string().value_or("aborted")));
}

// The output's positions [begin, end).
struct Positions {
  std::size_t begin;
  std::size_t end;
};

// An incremental list holds just what is new. A cumulative one holds all that came before, and can
// run ahead of its frame's count, being the engine's live list.
void for_each_new_item(Json list, Positions positions, const auto& use) {
  const std::size_t count = positions.end - positions.begin;
  const std::size_t end = std::min(list.item_count(), positions.end);
  if (end < count) throw_upstream("a frame's lists do not match its completion_tokens");
  std::size_t at = 0;
  list.for_each_item([&](Json item) {
    if (at >= end - count && at < end) use(item);
    ++at;
  });
}

// [logprob, id, text]
generation::Logprob read_triple(Json entry) {
  const std::vector<Json> parts = entry.items();
  if (parts.size() < 2) throw_upstream("a logprob names no token id");
  return {read_token(parts[1]), read_logprob(parts[0])};
}

void read_meta_logprobs(Json meta, Positions positions, std::size_t alternatives, Output& output) {
  for_each_new_item(meta["output_token_logprobs"], positions,
                    [&](Json entry) { output.logprobs.push_back({read_triple(entry)}); });
  if (alternatives == 0) return;
  auto position = output.logprobs.begin();
  for_each_new_item(meta["output_top_logprobs"], positions, [&](Json entries) {
    for (const Json& entry : entries.items()) position->likeliest.push_back(read_triple(entry));
    ++position;
  });
}

std::shared_ptr<PromptReport> read_input_logprobs(const Leg& leg, Json meta) {
  auto report = std::make_shared<PromptReport>();
  const std::vector<Json> likeliest = meta["input_top_logprobs"].items();
  for (std::size_t at = 0; const Json& own : meta["input_token_logprobs"].items()) {
    std::vector<generation::Logprob>& entries = report->logprobs.emplace_back(1, read_triple(own));
    for (const Json& entry : (at < likeliest.size() ? likeliest[at] : Json()).items()) {
      if (read_triple(entry).token != entries[0].token) entries.push_back(read_triple(entry));
    }
    ++at;
  }
  require_prompt_logprobs(leg, *report);
  return report;
}

// Every frame ends with the same list, if it was asked for. Empty if this one does not.
std::string without_prompt(std::string_view frame, std::size_t list_bytes) {
  constexpr std::string_view kKey = R"(,"prompt_token_ids":[)";
  const std::size_t end = frame.size() - std::min(frame.size(), list_bytes);
  return frame.substr(end).starts_with(kKey) ? std::string(frame.substr(0, end)) + '}' : "";
}

// A cumulative frame without its text and its first `seen` ids, which are most of the work of
// parsing it. Empty if it is not laid out as SGLang does it, or has no further id.
std::string without_seen(std::string_view frame, std::size_t seen) {
  constexpr std::string_view kIds = R"("output_ids":[)";
  const std::size_t key = frame.starts_with(R"({"text":")") ? frame.find(kIds) : frame.npos;
  if (key == frame.npos || !frame.substr(0, key).ends_with(R"(",)")) return "";
  const std::string_view rest = frame.substr(key + kIds.size());
  const std::string_view ids = rest.substr(0, rest.find(']'));
  std::size_t comma = ids.size();
  for (std::size_t kept_from = std::ranges::count(ids, ',') + 1; kept_from > seen; --kept_from)
    comma = ids.rfind(',', comma - 1);
  return comma < ids.size() ? fmt::format("{{{}{}", kIds, rest.substr(comma + 1)) : "";
}

// Reads /generate, whether its frames are incremental or cumulative.
class FrameReader final : public JsonLegReader {
 public:
  explicit FrameReader(const Leg& leg) : leg_(leg) {}

  Result<Frame> read(std::string_view data) override {
    WorkingSet::note(*this, leg_.job.images, leg_.job.prompt_tokens, leg_.job.sampling.logprobs);
    const std::string bare = prompt_bytes_ > 0 ? without_prompt(data, prompt_bytes_) : "";
    if (!bare.empty()) data = bare;
    if (!leg_.job.images.empty() && !has_told_prompt_)
      prompt_bytes_ = data.size() - std::min(data.size(), data.rfind(R"(,"prompt_token_ids":[)"));
    const std::string shorter = is_cumulative_ ? without_seen(data, tokens_seen_) : "";
    ids_skipped_ = shorter.empty() ? 0 : tokens_seen_;
    return JsonLegReader::read(shorter.empty() ? data : shorter);
  }

  Frame read_event(Json event) override {
    const Json meta = event["meta_info"];
    if (!meta.is_set()) throw_upstream("a frame has no meta_info");

    // An abort is looked at first, since its frame may repeat a token or hold a junk one.
    Frame frame;
    if (const Json reason = meta["finish_reason"]; reason.is_set())
      frame.finish = read_finish(reason);
    frame.last = frame.finish.has_value();

    read_prompt_facts(event, meta, frame);
    if (leg_.role == Role::prefill) return frame;

    const auto total = meta["completion_tokens"].unsigned_integer();
    if (!total || *total < tokens_seen_) throw_upstream("a frame's completion_tokens went back");
    const Positions positions{std::exchange(tokens_seen_, *total), *total};
    const Json ids = event["output_ids"];
    is_cumulative_ = is_cumulative_ || (positions.begin > 0 && ids.item_count() >= positions.end);
    for_each_new_item(ids, {positions.begin - ids_skipped_, positions.end - ids_skipped_},
                      [&](Json id) { frame.output.tokens.push_back(read_token(id)); });
    if (const auto alternatives = leg_.job.sampling.logprobs)
      read_meta_logprobs(meta, positions, *alternatives, frame.output);
    return frame;
  }

 private:
  void read_prompt_facts(Json event, Json meta, Frame& frame) {
    const Job& job = leg_.job;
    // A scheduler that rejects a prompt may run a one-token stub in its place, and report success.
    const std::size_t sent = job.prompt_tokens;
    const std::size_t ran = meta["prompt_tokens"].unsigned_integer().value_or(sent);
    if (job.images.empty() ? ran != sent : ran <= 1)
      throw_upstream(fmt::format("the engine ran {} of the prompt's {} tokens", ran, sent));
    frame.cached_tokens = std::min(meta["cached_tokens"].unsigned_integer().value_or(0), ran);
    if (job.scores_prompt) frame.prompt = read_input_logprobs(leg_, meta);
    if (job.images.empty() || std::exchange(has_told_prompt_, true)) return;

    frame.prompt_tokens = ran;
    // A few models' images are expanded only later, in the scheduler.
    if (std::vector<TokenId> ids = read_token_list(event["prompt_token_ids"]); ids.size() == ran)
      frame.prompt = std::make_shared<PromptReport>(ExpandedPrompt{std::move(ids)});
  }

  const Leg& leg_;
  bool has_told_prompt_ = false;
  std::size_t prompt_bytes_ = 0;  // that the expanded prompt takes at the end of each frame
  std::size_t tokens_seen_ = 0;
  bool is_cumulative_ = false;
  std::size_t ids_skipped_ = 0;  // in the frame that is being read
};

}  // namespace

std::unique_ptr<LegReader> Sglang::make_generation_reader(const Leg& leg) const {
  if (leg.job.mode == Mode::passthrough) return make_relay_reader(leg);
  return std::make_unique<FrameReader>(leg);
}

}  // namespace baton::engines
