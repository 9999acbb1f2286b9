#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "baton/generation/outcome.h"

// What the model has said so far, whichever client protocol it goes out in.
namespace baton::chat {

enum class PartKind { reasoning, content, call };

struct ReplyPart {
  PartKind kind = PartKind::content;
  std::string text;  // of a call, its arguments: JSON, unless the model broke it

  std::string name;
  std::string call_id;
  bool cut_short = false;  // a call that a limit or a stop string has ended

  bool operator==(const ReplyPart&) const = default;
};

enum class Finish { stop, length, tool_calls };

// As OpenAI's protocol has it.
inline std::string_view to_string(Finish finish) {
  constexpr std::array<std::string_view, 3> kNames{"stop", "length", "tool_calls"};
  return kNames.at(std::to_underlying(finish));
}

// What a completion with `echo` begins with.
struct EchoedPrompt {
  std::string text;
  // If they were asked for. The first token has none, and its value is NaN.
  std::vector<generation::TokenLogprobs> logprobs;
};

// It only grows: a part is added, or text to the last one. So a stream that follows it with a
// ReplyCursor cannot differ from the whole.
struct Reply {
  std::vector<ReplyPart> parts;
  std::vector<generation::TokenLogprobs> logprobs;
  std::size_t tokens = 0;
  std::size_t reasoning_tokens = 0;  // of those
  std::optional<Finish> finish;
  std::string stop_string;  // if one ended it
  std::shared_ptr<const EchoedPrompt> echo;

  void end(generation::FinishReason reason) {
    const bool has_calls = std::ranges::count(parts, PartKind::call, &ReplyPart::kind) > 0;
    finish = has_calls && !parts.back().cut_short ? Finish::tool_calls : Finish::stop;
    if (reason == generation::FinishReason::length) finish = Finish::length;
  }
};

// How much of a reply has been passed on.
class ReplyCursor {
 public:
  // Calls `open(part)`, `add(part, new_text)` and `close(part)` for what has happened since.
  template <class Open, class Add, class Close>
  void read_on(const Reply& reply, Open open, Add add, Close close) {
    for (; index_ < reply.parts.size(); ++index_, bytes_.reset()) {
      const ReplyPart& part = reply.parts[index_];
      if (!bytes_) open(part);
      const std::string_view text = std::string_view(part.text).substr(bytes_.value_or(0));
      bytes_ = part.text.size();
      if (!text.empty()) add(part, text);
      if (index_ + 1 == reply.parts.size() && !reply.finish) return;
      close(part);
    }
  }

  // Of the part that `read_on` is at.
  std::size_t index() const { return index_; }

 private:
  std::size_t index_ = 0;
  std::optional<std::size_t> bytes_;  // none until the part is opened
};

}  // namespace baton::chat
