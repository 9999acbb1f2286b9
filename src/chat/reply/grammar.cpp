// Structural tags are xgrammar's, which all three engines take. Since the tag says where the
// reasoning ends, an engine needs no parser of its own, and cannot disagree with ours.

#include "reply/grammar.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "baton/base/budget.h"
#include "baton/base/json_writer.h"

namespace baton::chat {
namespace {

using generation::Constraint;
using Body = CallSyntax::Body;
using Opening = ReplyPlan::Opening;

// One of xgrammar's formats, as JSON.
using Rule = std::string;

std::string quote(std::string_view text) {
  std::string json;
  append_json_string(json, text);
  return json;
}

Rule literal(std::string_view text) {
  return fmt::format(R"({{"type":"const_string","value":{}}})", quote(text));
}

Rule regex(std::string_view pattern) {
  return fmt::format(R"({{"type":"regex","pattern":{}}})", quote(pattern));
}

Rule ebnf(std::string_view grammar) {
  return fmt::format(R"({{"type":"grammar","grammar":{}}})", quote(grammar));
}

// xgrammar refuses an empty regex or literal.
Rule nothing() {
  return ebnf(R"(root ::= "")");
}

Rule sequence(const std::vector<Rule>& rules) {
  return fmt::format(R"({{"type":"sequence","elements":[{}]}})", fmt::join(rules, ","));
}

Rule one_of(const std::vector<Rule>& rules) {
  return fmt::format(R"({{"type":"or","elements":[{}]}})", fmt::join(rules, ","));
}

Rule tag(std::string_view begin, const Rule& content, std::string_view end) {
  Budget::spend(32);
  Budget::charge_copy(256 + content.size());
  return fmt::format(R"({{"type":"tag","begin":{},"content":{},"end":{}}})", quote(begin), content,
                     quote(end));
}

Rule json_schema(std::string_view schema, std::string_view style = "") {
  return fmt::format(R"({{"type":"json_schema","json_schema":{}{}}})", schema,
                     style.empty() ? "" : R"(,"style":)" + quote(style));
}

constexpr std::string_view kAnyObject = R"({"type":"object"})";

// A value whose schema does not stand alone, or that may be a string, can be any text.
Rule parameter_rule(const CallSyntax& syntax, std::string_view key, Json schema) {
  const std::string_view type = schema["type"].string().value_or("string");
  const std::string text = schema.text();
  const bool is_json = type != "string" && !text.contains(R"("$ref")");
  std::vector<Rule> words;
  for (const Json& word : schema["enum"].items()) {
    if (!word.string().value_or("").empty()) words.push_back(literal(*word.string()));
  }
  Rule value = is_json ? json_schema(text) : R"({"type":"any_text"})";
  if (!is_json && !words.empty()) value = one_of(words);
  const std::string_view pad = syntax.pads_values ? "\n" : "";
  return tag(fmt::format("{}{}{}{}{}{}", syntax.key_open, key, syntax.key_close,
                         is_json ? syntax.other_attribute : syntax.string_attribute,
                         syntax.value_open, pad),
             value, fmt::format("{}{}", pad, syntax.value_close));
}

// For tags that xgrammar has no style for.
Rule tagged_arguments(const CallSyntax& syntax, Json parameters) {
  std::set<std::string_view> required;
  for (const Json& name : parameters["required"].items())
    required.insert(name.string().value_or(""));
  std::vector<Rule> rules{nothing()};
  for (const auto& [key, schema] : parameters["properties"].members()) {
    const Rule rule = parameter_rule(syntax, key, schema);
    rules.push_back(required.contains(key) ? rule : one_of({rule, nothing()}));
  }
  return sequence(rules);
}

Rule arguments_rule(const CallSyntax& syntax, Json parameters, bool keeps_to_schema) {
  const bool has_schema = keeps_to_schema && !parameters.members().empty();
  if (syntax.xgrammar_style.empty() && syntax.body == Body::bare) return R"({"type":"any_text"})";
  if (syntax.xgrammar_style.empty() && syntax.body == Body::tagged)
    return tagged_arguments(syntax, parameters);
  return json_schema(has_schema ? parameters.text() : std::string(kAnyObject),
                     syntax.xgrammar_style);
}

Rule call_rule(const CallSyntax& syntax, Json function, bool keeps_to_schema) {
  const std::string_view name = function["name"].string().value_or("");
  const Rule arguments = arguments_rule(syntax, function["parameters"], keeps_to_schema);
  if (syntax.body == Body::object) {
    const std::string head = syntax.name_key.empty()
                                 ? quote(name)
                                 : fmt::format("{}: {}, {}", quote(syntax.name_key), quote(name),
                                               quote(syntax.arguments_key));
    return tag(fmt::format("{}{{{}: ", syntax.call_open, head), arguments, "}" + syntax.call_close);
  }
  const std::string begin = fmt::format("{}{}{}", syntax.call_open, syntax.name_prefix, name);
  if (syntax.ids != CallSyntax::Ids::numbered) {
    return tag(begin + syntax.name_close, arguments, syntax.call_close);
  }
  return tag(begin + ":", sequence({regex("[0-9]{1,6}"), literal(syntax.name_close), arguments}),
             syntax.call_close);
}

class Composer {
 public:
  Composer(const ReplyFormat& format, const Conversation& conversation, const ReplyPlan& plan)
      : format_(format), conversation_(conversation), use_(conversation.tool_use), plan_(plan) {}

  std::optional<Constraint> compose(const std::optional<Constraint>& answer) const {
    if (plan_.reads_calls && use_.choice == ToolChoice::required) {
      return whole(after_reasoning(calls()), "tool_choice");
    }
    if (answer) return with_answer(*answer);
    if (!format_.has_calls_for(conversation_) || conversation_.tools.empty() || trigger().empty())
      return std::nullopt;
    // Without these two a reply is still read rightly, so a worker that lacks grammars may serve.
    if (use_.choice == ToolChoice::none) {
      return whole(fmt::format(R"({{"type":"any_text","excludes":[{}]}})", quote(trigger())),
                   "tool_choice", true);
    }
    const bool is_narrowed =
        !use_.allowed.empty() || std::ranges::any_of(conversation_.tools, is_strict);
    if (!is_narrowed || format_.is_harmony()) return std::nullopt;
    return whole(after_reasoning(text_with_calls()), "tools", true);
  }

 private:
  static bool is_strict(Json tool) { return tool["function"]["strict"].boolean() == true; }

  static Constraint whole(const Rule& rule, std::string field, bool is_optional = false) {
    return {.kind = Constraint::Kind::structural_tag,
            .text = fmt::format(R"({{"type":"structural_tag","format":{}}})", rule),
            .field = std::move(field),
            .is_composed = true,
            .is_optional = is_optional};
  }

  Constraint with_answer(const Constraint& answer) const {
    if (plan_.opening == Opening::answer && !plan_.reads_calls) return answer;
    std::optional<Rule> rule = rule_of(answer);
    if (!rule) return answer;
    if (format_.is_harmony()) {
      rule = sequence({literal("<|channel|>final"),
                       one_of({literal("<|message|>"), literal(" <|constrain|>json<|message|>")}),
                       *rule});
    }
    return whole(after_reasoning(plan_.reads_calls ? one_of({*rule, calls()}) : *rule),
                 answer.field);
  }

  // Nothing for a structural tag of the older kind, which allows any text around its structures.
  static std::optional<Rule> rule_of(const Constraint& answer) {
    using enum Constraint::Kind;
    if (answer.kind == json_object) return chat::json_schema(kAnyObject);
    if (answer.kind == json_schema) return chat::json_schema(answer.text);
    if (answer.kind == regex) return chat::regex(answer.text);
    if (answer.kind == grammar) return ebnf(answer.text);
    JsonParser parser;
    const Json inner = parser.parse(answer.text).value_or(Json())["format"];
    return inner.is_object() ? std::optional(inner.text()) : std::nullopt;
  }

  Rule after_reasoning(const Rule& rule) const {
    if (plan_.opening == Opening::answer) return rule;
    const ReasoningSyntax& syntax = *format_.reasoning();
    const bool is_open = plan_.opening == Opening::reasoning;
    const Rule newlines = format_.is_harmony() ? nothing() : regex(R"(\n{0,2})");
    const Rule reasoning = tag(is_open ? "" : syntax.open, R"({"type":"any_text"})", syntax.close);
    if (is_open) return sequence({reasoning, newlines, rule});
    return sequence({newlines, one_of({sequence({reasoning, newlines}), nothing()}), rule});
  }

  std::vector<Rule> call_rules() const {
    std::vector<Rule> rules;
    for (const Json& tool : conversation_.tools) {
      if (!use_.allows(tool["function"]["name"].string().value_or(""))) continue;
      const bool keeps_to_schema = use_.choice == ToolChoice::required || is_strict(tool);
      rules.push_back(call_rule(*format_.calls(), tool["function"], keeps_to_schema));
    }
    return rules;
  }

  // One call or more, in their section.
  Rule calls() const {
    const CallSyntax& syntax = *format_.calls();
    Rule list = fmt::format(
        R"({{"type":"tags_with_separator","tags":[{}],"separator":{},"at_least_one":true,)"
        R"("stop_after_first":{}}})",
        fmt::join(call_rules(), ","), quote(syntax.separator),
        plan_.ends_after_a_call || format_.is_harmony());
    if (syntax.section_open.empty() || syntax.needs_no_marker) return list;
    return tag(syntax.section_open + (syntax.is_list ? "[" : ""), list,
               (syntax.is_list ? "]" : "") + syntax.section_close);
  }

  Rule text_with_calls() const {
    const bool has_section = !format_.calls()->section_open.empty();
    return fmt::format(R"({{"type":"triggered_tags","triggers":[{}],"tags":[{}]}})",
                       quote(trigger()),
                       fmt::join(has_section ? std::vector{calls()} : call_rules(), ","));
  }

  // What every call begins with. Empty if there is no such thing.
  std::string_view trigger() const {
    const CallSyntax& syntax = *format_.calls();
    if (format_.is_harmony()) return "to=functions.";
    if (syntax.needs_no_marker) return "";
    return trimmed(syntax.opener());
  }

  const ReplyFormat& format_;
  const Conversation& conversation_;
  const ToolUse& use_;
  const ReplyPlan& plan_;
};

}  // namespace

std::optional<Constraint> compose_constraint(const ReplyFormat& format,
                                             const Conversation& conversation,
                                             const ReplyPlan& plan,
                                             const std::optional<Constraint>& answer) {
  return Composer(format, conversation, plan).compose(answer);
}

}  // namespace baton::chat
