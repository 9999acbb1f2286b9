// The output of GPT-OSS: messages, each a header and a body. The model sometimes gets the
// framing wrong. Then only the framing is dropped, and the next message is read as usual.

#include <algorithm>
#include <array>

#include "reply/call_reader.h"

namespace baton::chat {
namespace {

constexpr std::string_view kStart = "\xff";
constexpr std::string_view kChannel = "\xfe";
constexpr std::string_view kConstrain = "\xfd";
constexpr std::string_view kMessage = "\xfc";
constexpr std::string_view kEnd = "\xfb";

constexpr std::string_view kFunctions = "functions.";

struct ReplyHeader {
  bool has_channel = false;
  bool is_analysis = false;
  std::string recipient;
  std::string text;  // that is no part of a header
};

// Takes a header apart from the left, in whatever order its words come.
class HeaderReader {
 public:
  // `is_closed` if <|message|> followed it.
  HeaderReader(std::string_view text, bool is_closed) : rest_(text), is_closed_(is_closed) {}

  ReplyHeader read() && {
    // With no framing at all it is a reply in plain text, which may begin with any word.
    if (!is_closed_ && std::ranges::none_of(rest_, is_framing) && !rest_.starts_with(" to=")) {
      return {.text = std::string(rest_)};
    }
    while (!rest_.empty()) {
      if (!take_framing()) header_.text += take_while([](char byte) { return !is_framing(byte); });
    }
    return std::move(header_);
  }

 private:
  template <class Test>
  std::string_view take_while(Test test) {
    const std::string_view taken(rest_.begin(), std::ranges::find_if_not(rest_, test));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view take_word() {
    return take_while(
        [](char byte) { return !is_framing(byte) && !kWhiteSpace.contains(byte) && byte != '{'; });
  }

  bool take(std::string_view word) {
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  bool take_channel() {
    for (const std::string_view channel : {"analysis", "commentary", "final"}) {
      if (!take(channel)) continue;
      if (!std::exchange(header_.has_channel, true)) header_.is_analysis = channel == "analysis";
      take_while([](char byte) { return byte == '?'; });
      return true;
    }
    return false;
  }

  bool take_framing() {
    take_while([](char byte) { return kWhiteSpace.contains(byte); });
    if (take(kChannel)) {
      if (!take_channel() && is_closed_) take_word();
    } else if (take(kConstrain)) {
      take_word();
    } else if (take("to=") || rest_.starts_with(kFunctions)) {
      const std::string_view recipient = take_word();
      if (header_.recipient.empty()) header_.recipient = recipient;
    } else {
      // Where the body follows at once, these words may as well be its first.
      const bool may_be_body = header_.has_channel && !is_closed_ && header_.recipient.empty();
      return take(kStart) || (!may_be_body && (take("assistant") || take_channel() ||
                                               take("json") || take("code")));
    }
    return true;
  }

  std::string_view rest_;
  bool is_closed_;
  ReplyHeader header_;
};

// Nothing for one of the model's built-in tools, which nobody here runs.
std::optional<std::string_view> tool_of(std::string_view recipient, const ReplyPlan& plan) {
  constexpr std::array<std::string_view, 5> kBuiltIn{"assistant", "all", "python", "browser",
                                                     "container"};
  if (recipient.starts_with(kFunctions)) {
    recipient.remove_prefix(kFunctions.size());
  } else if (!plan.tools.contains(recipient) &&
             std::ranges::count(kBuiltIn, recipient.substr(0, recipient.find('.'))) > 0) {
    return std::nullopt;
  }
  const bool is_call = plan.reads_calls && is_tool_name(recipient) && plan.allows(recipient);
  return is_call ? std::optional(recipient) : std::nullopt;
}

class HarmonyParser final : public ReplyParser {
 public:
  using ReplyParser::ReplyParser;

  bool is_in_reasoning() const override { return body_ == PartKind::reasoning; }
  // A header with no framing is a reply in plain text.
  bool is_in_answer() const override { return body_ ? !is_in_reasoning() : !is_framed(); }

 private:
  bool is_framed() const {
    return std::ranges::any_of(header_, is_framing) || header_.starts_with(" to=");
  }

  bool step() override { return body_ ? read_body() : read_header(); }

  bool read_header() {
    const auto found = scanner_.until({kMessage, kEnd}, header_, kMaxNameBytes);
    if (!found || (header_.empty() && found->empty())) return false;
    const bool was_framed = is_framed();
    const ReplyHeader header = HeaderReader(std::exchange(header_, {}), found == kMessage).read();
    // The limit fell in the header, so even its last word may be half of one.
    if (found->empty() && parsing().is_at_cut() && was_framed && !header.text.contains(' '))
      return true;

    const PartKind text_kind = header.is_analysis ? PartKind::reasoning : PartKind::content;
    const auto tool = tool_of(header.recipient, parsing().plan);
    if (found == kMessage || !tool) parts_.add_text(text_kind, header.text);
    if (found == kMessage) parts_.end_part();
    body_ = tool ? PartKind::call : text_kind;
    if (tool) parts_.open_call(std::string(*tool), "", CallSyntax::Ids::any);
    if (tool && found != kMessage) parts_.add_arguments(header.text);
    if (found == kEnd) scanner_.unread(kEnd);
    return true;
  }

  bool read_body() {
    std::string text;
    const auto found = scanner_.until({kEnd, kStart, kChannel}, text);
    if (body_ == PartKind::call) {
      parts_.add_arguments(text);
    } else {
      parts_.add_text(*body_, text);
    }
    if (!found) return false;
    if (body_ == PartKind::call) parts_.close_call(found->empty() && parsing().cut_short);
    if (found != kEnd) scanner_.unread(*found);
    parts_.end_part();
    body_.reset();
    return true;
  }

  Scanner& scanner_ = parsing().scanner;
  PartWriter& parts_ = parsing().parts;
  std::string header_;
  std::optional<PartKind> body_;  // none in a header
};

}  // namespace

Markup make_harmony_markup(const tokenizer::Tokenizer& tokenizer) {
  constexpr auto kTokens =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"<|start|>", kStart},
                                                                    {"<|channel|>", kChannel},
                                                                    {"<|constrain|>", kConstrain},
                                                                    {"<|message|>", kMessage},
                                                                    {"<|end|>", kEnd},
                                                                    {"<|call|>", kEnd},
                                                                    {"<|return|>", kEnd}});
  Markup markup;
  for (const auto& [spelling, byte] : kTokens) {
    if (const auto id = tokenizer.find(spelling)) markup.tokens.push_back({*id, std::string(byte)});
  }
  return markup;
}

std::unique_ptr<ReplyParser> make_harmony_parser(const Markup& markup, const ReplyPlan& plan,
                                                 Reply& reply) {
  return std::make_unique<HarmonyParser>(markup, plan, reply);
}

}  // namespace baton::chat
