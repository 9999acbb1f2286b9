#include "reply/reply_format.h"

#include <algorithm>

#include "probes.h"
#include "reply/parameter_types.h"

namespace baton::chat {
namespace {

using Opening = ReplyPlan::Opening;

// Null for the name "none".
template <class Syntax>
const Syntax* find_syntax(std::span<const Syntax> all, std::string_view name) {
  const auto found = std::ranges::find(all, name, &Syntax::name);
  return found == all.end() ? nullptr : &*found;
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
                         const PromptOptions& options) {
  if (prompts == nullptr) return;
  reasoning_ = options.reasoning_format
                   ? find_syntax(reasoning_syntaxes(), *options.reasoning_format)
                   : detect_reasoning(*prompts);
  calls_ = options.tool_format ? find_syntax(call_syntaxes(), *options.tool_format)
                               : detect_calls(*prompts);
  by_id_ = Markup(&tokenizer, reasoning_, calls_, Markup::Specials::by_id);
  spelled_ = Markup(&tokenizer, reasoning_, calls_, Markup::Specials::spelled);
}

ReplyFormat::ReplyFormat(const tokenizer::Tokenizer& tokenizer)
    : reasoning_(&harmony_reasoning()),
      calls_(&harmony_calls()),
      by_id_(make_harmony_markup(tokenizer)),
      spelled_(by_id_) {}

ReplyPlan ReplyFormat::plan(const Conversation& conversation, const PromptText& prompt) const {
  const ToolUse& use = conversation.tool_use;
  ReplyPlan plan{.opening = find_opening(conversation, prompt),
                 .reads_calls = calls_ != nullptr && conversation.may_call_tools(),
                 .ends_after_a_call = !use.parallel,
                 .markers_may_be_spelled = use.choice == ToolChoice::required};
  if (!plan.reads_calls) return plan;
  const bool needs_types = calls_->body == CallSyntax::Body::tagged;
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
  if (reasoning_ == nullptr) return Opening::answer;
  if (is_harmony()) return Opening::either;
  const std::string_view text = trimmed(prompt.text);
  // It can search the whole prompt, so it is asked last.
  const auto is_open = [&] {
    const std::size_t open = prompt.text.rfind(reasoning_->open);
    const bool is_the_templates = prompt.plain.empty() || prompt.plain.back().end <= open;
    return open != std::string::npos && is_the_templates &&
           prompt.text.find(reasoning_->close, open) == std::string::npos;
  };
  if (conversation.continue_final_message) return is_open() ? Opening::reasoning : Opening::answer;
  if (text.ends_with(reasoning_->open) && is_open()) return Opening::reasoning;
  return text.ends_with(reasoning_->close) ? Opening::answer : Opening::either;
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
