#include "reply/detect_syntax.h"

#include <algorithm>

#include "probes.h"
#include "reply/learn_calls.h"
#include "reply/parameter_types.h"
#include "reply/parser.h"
#include "reply/pieces.h"

namespace baton::chat {
namespace {

constexpr std::string_view kThought = "A sample thought";
constexpr std::string_view kAnswer = "A sample answer";
// A guess that was made from a plain call must also read this one.
constexpr std::string_view kHardArguments =
    R"({"zalpha":"a {b}, \"c\": [d]\ne","zbeta":-1,"zgamma":{"f":[1,"g"],"h":{}}})";

std::string_view before(std::string_view text, std::string_view word) {
  return text.substr(0, text.find(word));
}

std::string_view after(std::string_view text, std::string_view word) {
  const std::size_t at = text.rfind(word);
  return at == std::string_view::npos ? "" : text.substr(at + word.size());
}

std::optional<ReasoningSyntax> name_reasoning(std::string_view open, std::string_view close) {
  // A word may follow the opening tag, as the name of a channel does.
  constexpr std::size_t kLongestWord = 24;
  if (!pieces::is_tag(pieces::first(open)) || !pieces::is_tag(close) ||
      open.size() > pieces::first(open).size() + kLongestWord || trimmed(open) == trimmed(close))
    return std::nullopt;
  for (const ReasoningSyntax& known : reasoning_syntaxes()) {
    if (trimmed(known.close) == trimmed(close) && trimmed(known.open) == trimmed(open))
      return known;
  }
  return ReasoningSyntax{.open = std::string(trimmed(open)), .close = std::string(trimmed(close))};
}

class SyntaxDetector {
 public:
  SyntaxDetector(const PromptFormat& format, std::span<const std::string_view> end_tokens)
      : format_(format), probe_(format), end_tokens_(end_tokens) {}

  ReplySyntax detect() && {
    syntax_.reasoning = find_reasoning();
    answer_ = without_reasoning(write({"assistant", {kAnswer}}, false));
    find_answer_markers();
    syntax_.calls = find_calls();
    if (syntax_.calls) syntax_.example_call = write_example();
    return std::move(syntax_);
  }

 private:
  // These two give what follows the question.
  std::string write(const Message& reply, bool thinks) const {
    return std::string(after(probe_.render({.messages = {Probe::question(), reply},
                                            .enable_thinking = thinks,
                                            .add_generation_prompt = false}),
                             Probe::kQuestion));
  }
  std::string write_prompt(bool thinks) const {
    return std::string(
        after(probe_.render({.messages = {Probe::question()}, .enable_thinking = thinks}),
              Probe::kQuestion));
  }

  std::optional<ReasoningSyntax> find_reasoning() const {
    // Some templates keep a thought only before a call, and others only before an answer.
    for (Message reply : {Message{"assistant", {kAnswer}},
                          Message{.role = "assistant", .tool_calls = {probe_.call()}}}) {
      reply.reasoning = kThought;
      const std::string text = write(reply, true);
      if (!text.contains(kThought)) continue;
      const auto found = name_reasoning(pieces::from_last_tag(before(text, kThought)),
                                        pieces::first(after(text, kThought)));
      // The tag before the thought may be the one that opens any turn.
      const std::string plain = write({"assistant", {kAnswer}}, false);
      const std::string_view header = before(plain, kAnswer);
      if (found && (!header.contains(trimmed(found->open)) || header.contains(found->close)))
        return found;
    }
    // Others never keep one, but turn thinking off by writing an empty one.
    const std::string on = write_prompt(true);
    const std::string off = write_prompt(false);
    const std::string_view close = pieces::from_last_tag(off);
    const std::string_view in_off =
        pieces::from_last_tag(std::string_view(off).substr(0, off.size() - close.size()));
    const std::size_t common = pieces::common_start(on, off).size();
    const std::string_view open = on.size() > common ? pieces::from_last_tag(on) : in_off;
    if (off.size() > common && names_a_pair(open, close)) {
      if (auto found = name_reasoning(open, close)) return found;
    }
    for (const ReasoningSyntax& known : reasoning_syntaxes()) {
      if (format_.mentions(trimmed(known.open)) || format_.mentions(known.close)) return known;
    }
    // Or the prompt opens a tag that no finished turn has.
    const std::string_view last = trimmed(pieces::from_last_tag(on));
    if (!pieces::is_tag(last) || !last.starts_with('<') ||
        std::isalpha(static_cast<unsigned char>(last[1])) == 0 ||
        write({"assistant", {kAnswer}}, false).contains(last))
      return std::nullopt;
    return name_reasoning(last, fmt::format("</{}", last.substr(1)));
  }

  // Whether they share a word, as <think> and </think> do.
  static bool names_a_pair(std::string_view open, std::string_view close) {
    constexpr std::size_t kShortestWord = 4;
    for (std::size_t at = 0; at + kShortestWord <= close.size(); ++at) {
      if (open.contains(close.substr(at, kShortestWord))) return true;
    }
    return false;
  }

  std::string without_reasoning(std::string text) const {
    if (!syntax_.reasoning) return text;
    for (const std::string* marker : {&syntax_.reasoning->open, &syntax_.reasoning->close}) {
      const std::size_t at = text.find(trimmed(*marker));
      if (at == std::string::npos) continue;
      const std::size_t end = text.find_first_not_of(kWhiteSpace, at + trimmed(*marker).size());
      text.erase(at, end - at);
    }
    return text;
  }

  void find_answer_markers() {
    const std::string prompt = without_reasoning(write_prompt(false));
    std::string_view header = before(answer_, kAnswer);
    if (!answer_.contains(kAnswer) || !header.starts_with(prompt) || prompt.empty()) return;
    header.remove_prefix(
        std::min(header.find_first_not_of(kWhiteSpace, prompt.size()), header.size()));
    syntax_.answer_open = header;
    const std::string_view close = trimmed(pieces::first(after(answer_, kAnswer)));
    if (pieces::is_tag(header) && pieces::is_tag(close) && names_a_pair(header, close))
      syntax_.answer_close = close;
  }

  // What the format writes for these calls, without what it also writes around an answer.
  std::string write_calls(const std::vector<ToolCall>& calls) const {
    const std::string whole =
        without_reasoning(write({.role = "assistant", .tool_calls = calls}, false));
    std::string_view text = whole;
    text.remove_prefix(pieces::common_start(before(answer_, kAnswer), text).size());
    text.remove_suffix(pieces::common_end(text, after(answer_, kAnswer)).size());
    for (const std::string_view end : end_tokens_) text = end.empty() ? text : before(text, end);
    return std::string(trimmed(text));
  }

  // If `is_strict`, nothing else may come before the last call.
  bool reads_back(const CallSyntax& syntax, std::string_view text, Json arguments,
                  bool is_strict) const {
    // Other families use the same inner tags in a section of another name.
    if (!syntax.needs_no_marker && !text.contains(trimmed(syntax.section_open))) return false;
    const Markup markup({.calls = syntax});
    const ReplyPlan plan{
        .opening = ReplyPlan::Opening::answer,
        .reads_calls = true,
        .tools = {{std::string(kSampleTool),
                   read_parameter_types(probe_.tool()["function"]["parameters"])}}};
    Reply reply;
    const auto parser = make_markup_parser(markup, plan, reply);
    parser->feed(text);
    parser->finish(false);
    JsonParser json;
    const auto right = std::ranges::count_if(reply.parts, [&](const ReplyPart& part) {
      return part.name == kSampleTool &&
             json.parse(part.text).value_or(Json()).text() == arguments.text();
    });
    const bool has_text_after = right > 0 && reply.parts.back().kind == PartKind::content;
    return right > 0 && (!is_strict || right + (has_text_after ? 1 : 0) == std::ssize(reply.parts));
  }

  std::optional<CallSyntax> find_known_calls(bool is_strict) const {
    // Some templates write the name from the id, which Kimi's own ids hold.
    const std::string numbered = fmt::format("functions.{}:0", kSampleTool);
    for (ToolCall call = probe_.call(); const std::string_view id : {*call.id, {numbered}}) {
      call.id = id;
      const std::string text = write_calls({call});
      for (const CallSyntax& syntax : call_syntaxes()) {
        if (reads_back(syntax, text, call.arguments, is_strict)) return syntax;
      }
    }
    return std::nullopt;
  }

  std::optional<CallSyntax> find_new_calls() const {
    const auto write_twice_if_allowed = [&](Json arguments) {
      std::vector calls{probe_.call(0), probe_.call(1)};
      for (ToolCall& call : calls) call.arguments = arguments;
      const std::string text = write_calls(calls);
      return text.empty() ? write_calls({calls[0]}) : text;
    };
    auto syntax = learn_calls(write_twice_if_allowed(probe_.call().arguments));
    // A call that begins as a turn ends would never be read.
    const std::string_view turn_end = trimmed(pieces::first(after(answer_, kAnswer)));
    if (!syntax || (!turn_end.empty() && syntax->opener().starts_with(turn_end)))
      return std::nullopt;
    JsonParser parser;
    const Json hard = value_or_throw(parser.parse(kHardArguments));
    return reads_back(*syntax, write_twice_if_allowed(hard), hard, true) ? syntax : std::nullopt;
  }

  std::optional<CallSyntax> find_calls() const {
    if (auto syntax = find_known_calls(true)) return syntax;
    if (auto syntax = find_new_calls()) return syntax;
    if (auto syntax = find_known_calls(false)) return syntax;
    // A template that leaves calls out may still tell the model how to write them.
    const std::string prompt = probe_.render({.messages = {Probe::question()}});
    const bool asks_for_hermes = prompt.contains(trimmed(hermes_calls().call_open)) &&
                                 prompt.contains(R"("arguments")") &&
                                 !write_calls({probe_.call()}).contains(kSampleTool);
    return asks_for_hermes ? std::optional(hermes_calls()) : std::nullopt;
  }

  // Empty if the format leaves calls out.
  std::string write_example() const {
    JsonParser parser;
    const std::string text =
        write_calls({{probe_.call().id, "FUNCTION_NAME",
                      value_or_throw(parser.parse(R"({"PARAMETER":"VALUE"})"))}});
    const CallSyntax& calls = *syntax_.calls;
    const std::string_view close =
        trimmed(calls.section_close.empty() ? calls.call_close : calls.section_close);
    const std::size_t end = text.rfind(close);
    return text.contains("FUNCTION_NAME") && end != std::string::npos
               ? text.substr(0, end + close.size())
               : "";
  }

  const PromptFormat& format_;
  const Probe probe_;
  std::span<const std::string_view> end_tokens_;
  ReplySyntax syntax_;
  std::string answer_;  // as it is written with no thought
};

}  // namespace

ReplySyntax detect_syntax(const PromptFormat& format,
                          std::span<const std::string_view> end_tokens) {
  return SyntaxDetector(format, end_tokens).detect();
}

bool writes_harmony(const PromptFormat& format) {
  const std::string text = Probe(format).render(
      {.messages = {Probe::question(), {"assistant", {kAnswer}}}, .add_generation_prompt = false});
  return before(text, kAnswer).ends_with("<|channel|>final<|message|>");
}

}  // namespace baton::chat
