#include <algorithm>
#include <charconv>

#include "baton/base/text.h"

#include "replies.h"

namespace baton::engines {
namespace {

using generation::Logprob;
using generation::TokenLogprobs;

// vLLM spells an id as "token_id:123" where a token's text would stand.
TokenId read_spelled_token(std::string_view text) {
  constexpr std::string_view kPrefix = "token_id:";
  TokenId id = -1;
  if (text.starts_with(kPrefix)) std::from_chars(text.begin() + kPrefix.size(), text.end(), id);
  if (id < 0) throw_upstream("a logprob names no token id");
  return id;
}

Logprob read_entry(Json entry) {
  const auto spelled = entry["token"].string();
  return {spelled ? read_spelled_token(*spelled) : read_token(entry["token_id"]),
          read_logprob(entry["logprob"])};
}

// The shape of /inference/v1/generate.
std::vector<TokenLogprobs> read_content(Json content) {
  std::vector<TokenLogprobs> positions;
  for (const Json& entry : content.items()) {
    TokenLogprobs& position = positions.emplace_back(read_entry(entry));
    for (const Json& other : entry["top_logprobs"].items())
      position.likeliest.push_back(read_entry(other));
  }
  return positions;
}

// The shape of /v1/completions.
std::vector<TokenLogprobs> read_columns(Json logprobs, std::span<const TokenId> tokens) {
  const std::vector<Json> values = logprobs["token_logprobs"].items();
  const std::vector<Json> others = logprobs["top_logprobs"].items();
  std::vector<TokenLogprobs> positions;
  for (std::size_t i = 0; i < std::min(values.size(), tokens.size()); ++i) {
    TokenLogprobs& position = positions.emplace_back(Logprob{tokens[i], read_logprob(values[i])});
    if (i >= others.size()) continue;
    for (const auto& [spelled, value] : others[i].members())
      position.likeliest.push_back({read_spelled_token(spelled), read_logprob(value)});
  }
  return positions;
}

void read_logprobs(Json logprobs, std::size_t alternatives, Output& output) {
  output.logprobs = logprobs["content"].is_set() ? read_content(logprobs["content"])
                                                 : read_columns(logprobs, output.ids());
  if (output.logprobs.size() != output.tokens.size())
    throw_upstream("a frame's logprobs do not match its tokens");
  // vLLM puts the chosen token first, be it among the likeliest or not.
  for (TokenLogprobs& position : output.logprobs) {
    std::ranges::sort(position.likeliest, std::greater(), &Logprob::value);
    position.likeliest.resize(std::min(position.likeliest.size(), alternatives));
  }
}

// A list with an object of ids for each position.
std::shared_ptr<PromptReport> read_prompt_logprobs(const Leg& leg, Json positions) {
  auto report = std::make_shared<PromptReport>();
  for (const Json& position : positions.items()) {
    std::vector<Logprob>& entries = report->logprobs.emplace_back();
    for (const auto& [id, entry] : position.members()) {
      const auto token = parse_whole<TokenId>(id);
      if (!token) throw_upstream("a logprob names no token id");
      entries.push_back({*token, read_logprob(entry["logprob"])});
    }
  }
  require_prompt_logprobs(leg, *report);
  return report;
}

std::shared_ptr<PromptReport> read_expanded_prompt(Json event) {
  auto report = std::make_shared<PromptReport>();
  report->expanded.ids = read_token_list(event["prompt_token_ids"]);
  for (const Json& span : event["mm_placeholders"]["image"].items()) {
    const std::size_t begin = span["offset"].unsigned_integer().value_or(0);
    report->expanded.images.push_back(
        {begin, begin + span["length"].unsigned_integer().value_or(0)});
  }
  return report;
}

class ChoiceReader final : public JsonLegReader {
 public:
  explicit ChoiceReader(const Leg& leg) : leg_(leg) {}

  Frame read_event(Json event) override {
    Frame frame{.cached_tokens = read_cached_tokens(event["usage"])};
    if (!leg_.job.images.empty() && event["prompt_token_ids"].is_array()) {
      frame.prompt = read_expanded_prompt(event);
      frame.prompt_tokens = frame.prompt->expanded.ids.size();
    }
    event["choices"].for_each_item([&](Json choice) {
      // The token route has them beside the choices, and /v1/completions in each.
      constexpr std::string_view kScores = "prompt_logprobs";
      if (leg_.job.scores_prompt)
        frame.prompt =
            read_prompt_logprobs(leg_, (choice[kScores].is_set() ? choice : event)[kScores]);
      frame.finish = read_finish_reason(choice);
      finished_ = finished_ || frame.finish;
      choice["token_ids"].for_each_item(
          [&](Json id) { frame.output.tokens.push_back(read_token(id)); });
      if (frame.output.tokens.empty() && !choice["token_ids"].is_set() &&
          !choice["text"].string().value_or("").empty()) {
        throw_upstream("a frame has text and no token ids");
      }
      if (const auto alternatives = leg_.job.sampling.logprobs)
        read_logprobs(choice["logprobs"], *alternatives, frame.output);
    });
    return frame;
  }

 private:
  bool is_finished() const override { return finished_; }

  const Leg& leg_;
  bool finished_ = false;
};

}  // namespace

std::unique_ptr<JsonLegReader> make_choice_reader(const Leg& leg) {
  return std::make_unique<ChoiceReader>(leg);
}

}  // namespace baton::engines
