#include "reply/reply_format.h"

#include <algorithm>

#include "reply/detect_syntax.h"
#include "reply/parameter_types.h"

namespace baton::chat {
namespace {

using Opening = ReplyPlan::Opening;

// Nothing for the name "none".
template <class Syntax>
std::optional<Syntax> find_syntax(std::span<const Syntax> all, std::string_view name) {
  const auto found = std::ranges::find(all, name, &Syntax::name);
  return found == all.end() ? std::nullopt : std::optional(*found);
}

template <class Syntax>
std::vector<std::string_view> names_of(std::span<const Syntax> all) {
  std::vector<std::string_view> names{"none"};
  for (const Syntax& syntax : all) names.push_back(syntax.name);
  return names;
}

}  // namespace

std::vector<std::string_view> tool_format_names() {
  return names_of(call_syntaxes());
}

std::vector<std::string_view> reasoning_format_names() {
  return names_of(reasoning_syntaxes());
}

ReplyFormat::ReplyFormat(const tokenizer::Tokenizer& tokenizer, const PromptFormat* prompts,
                         const PromptOptions& options, std::span<const TokenId> end_tokens) {
  if (prompts == nullptr) return;
  const bool is_told = options.tool_format || options.reasoning_format;
  if (!is_told && writes_harmony(*prompts) && tokenizer.find("<|channel|>")) {
    syntax_ = harmony_syntax();
    has_own_calls_ = is_harmony_ = true;
    spelled_ = by_id_ = make_harmony_markup(tokenizer);
    return;
  }
  std::vector<std::string_view> ends;
  for (const TokenId id : end_tokens) {
    if (std::cmp_less(id, tokenizer.size())) ends.push_back(tokenizer.spelling(id));
  }
  syntax_ = detect_syntax(*prompts, ends);
  if (const auto& name = options.reasoning_format)
    syntax_.reasoning = find_syntax(reasoning_syntaxes(), *name);
  if (const auto& name = options.tool_format;
      name && (!syntax_.calls || syntax_.calls->name != name)) {
    syntax_.calls = find_syntax(call_syntaxes(), *name);
    syntax_.example_call.clear();
  }
  has_own_calls_ = syntax_.calls.has_value();
  if (!has_own_calls_ && !options.tool_format) syntax_.calls = hermes_calls();
  if (syntax_.calls && syntax_.calls->name == hermes_calls().name) {
    syntax_.example_call =
        "<tool_call>\n"
        R"({"name": "FUNCTION_NAME", "arguments": {"PARAMETER": "VALUE"}})"
        "\n</tool_call>";
  }
  by_id_ = Markup(syntax_, &tokenizer, Markup::Specials::by_id);
  spelled_ = Markup(syntax_, &tokenizer);
}

bool ReplyFormat::has_plain_text_calls() const {
  return calls() != nullptr && calls()->name == hermes_calls().name &&
         std::ranges::none_of(by_id_.calls.call_open + by_id_.calls.call_close, is_framing);
}

std::string ReplyFormat::markers() const {
  Markup markup(syntax_);
  std::string text =
      markup.reasoning.open + markup.reasoning.close + markup.answer_open + markup.answer_close;
  markup.calls.for_each_marker([&](const std::string& marker) { text += marker; });
  return text;
}

ReplyPlan ReplyFormat::plan(const Conversation& conversation, const PromptText& prompt) const {
  const ToolUse& use = conversation.tool_use;
  ReplyPlan plan{.opening = find_opening(conversation, prompt),
                 .reads_calls = has_calls_for(conversation) && conversation.may_call_tools(),
                 .ends_after_a_call = !use.parallel,
                 .markers_may_be_spelled = use.choice == ToolChoice::required};
  if (!plan.reads_calls) return plan;
  for (const std::string_view name : use.allowed) plan.allowed.emplace(name);
  const bool needs_types = calls()->body == CallSyntax::Body::tagged;
  for (const Json& tool : conversation.tools) {
    const Json function = tool["function"];
    plan.tools.emplace(
        function["name"].string().value_or(""),
        needs_types ? read_parameter_types(function["parameters"]) : ParameterTypes());
  }
  return plan;
}

Opening ReplyFormat::find_opening(const Conversation& conversation,
                                  const PromptText& prompt) const {
  if (reasoning() == nullptr) return Opening::answer;
  if (is_harmony()) return Opening::either;
  const std::string_view text = trimmed(prompt.text);
  const std::string_view open_marker = trimmed(reasoning()->open);
  const std::string_view close_marker = trimmed(reasoning()->close);
  // It can search the whole prompt, so it is asked last.
  const auto is_open = [&] {
    const std::size_t open = prompt.text.rfind(open_marker);
    const bool is_the_templates = prompt.plain.empty() || prompt.plain.back().end <= open;
    return open != std::string::npos && is_the_templates &&
           prompt.text.find(close_marker, open) == std::string::npos;
  };
  if (conversation.continue_final_message) return is_open() ? Opening::reasoning : Opening::answer;
  if (text.ends_with(open_marker) && is_open()) return Opening::reasoning;
  return text.ends_with(close_marker) ? Opening::answer : Opening::either;
}

const Markup& ReplyFormat::markup_for(const ReplyPlan& plan) const {
  static const Markup none;
  if (plan.opening == Opening::raw) return none;
  return plan.markers_may_be_spelled ? spelled_ : by_id_;
}

std::unique_ptr<ReplyParser> ReplyFormat::make_parser(const ReplyPlan& plan, Reply& reply) const {
  const auto make =
      is_harmony() && plan.opening != Opening::raw ? make_harmony_parser : make_markup_parser;
  return make(markup_for(plan), plan, reply);
}

}  // namespace baton::chat
