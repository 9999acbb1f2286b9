#include <algorithm>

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
std::vector<Json> new_items(Json list, Positions positions) {
  const std::vector<Json> items = list.items();
  const std::size_t count = positions.end - positions.begin;
  if (items.size() < count) throw_upstream("a frame's lists do not match its completion_tokens");
  const auto wanted = std::span(items).first(std::min(items.size(), positions.end)).last(count);
  return {wanted.begin(), wanted.end()};
}

// [logprob, id, text]
generation::Logprob read_triple(Json entry) {
  const std::vector<Json> parts = entry.items();
  if (parts.size() < 2) throw_upstream("a logprob names no token id");
  return {read_token(parts[1]), read_logprob(parts[0])};
}

void read_logprobs(Json meta, Positions positions, std::size_t alternatives, Output& output) {
  for (const Json& entry : new_items(meta["output_token_logprobs"], positions))
    output.logprobs.push_back({read_triple(entry)});
  if (alternatives == 0) return;
  for (auto position = output.logprobs.begin();
       const Json& entries : new_items(meta["output_top_logprobs"], positions)) {
    for (const Json& entry : entries.items()) position->likeliest.push_back(read_triple(entry));
    ++position;
  }
}

// Reads /generate, whether its frames are incremental or cumulative.
class FrameReader final : public JsonReplyReader {
 public:
  explicit FrameReader(const Leg& leg) : leg_(leg) {}

  Frame read_event(Json event) override {
    const Json meta = event["meta_info"];
    if (!meta.is_set()) throw_upstream("a frame has no meta_info");

    // An abort is looked at first, since its frame may repeat a token or hold a junk one.
    Frame frame;
    if (const Json reason = meta["finish_reason"]; reason.is_set())
      frame.finish = read_finish(reason);
    frame.last = frame.finish.has_value();

    // A scheduler that rejects a prompt may run a one-token stub in its place, and report success.
    const std::size_t sent = leg_.job.prompt_tokens;
    if (const auto ran = meta["prompt_tokens"].unsigned_integer().value_or(sent); ran != sent)
      throw_upstream(fmt::format("the engine ran {} of the prompt's {} tokens", ran, sent));
    frame.cached_tokens = std::min(meta["cached_tokens"].unsigned_integer().value_or(0), sent);
    if (leg_.role == Role::prefill) return frame;

    const auto total = meta["completion_tokens"].unsigned_integer();
    if (!total || *total < tokens_seen_) throw_upstream("a frame's completion_tokens went back");
    const Positions positions{std::exchange(tokens_seen_, *total), *total};
    for (const Json& id : new_items(event["output_ids"], positions))
      frame.output.tokens.push_back(read_token(id));
    if (const auto alternatives = leg_.job.sampling.logprobs)
      read_logprobs(meta, positions, *alternatives, frame.output);
    return frame;
  }

 private:
  const Leg& leg_;
  std::size_t tokens_seen_ = 0;
};

}  // namespace

std::unique_ptr<ReplyReader> Sglang::make_reader(const Leg& leg) const {
  if (leg.job.mode == Mode::passthrough) return make_relay_reader(leg);
  return std::make_unique<FrameReader>(leg);
}

}  // namespace baton::engines
