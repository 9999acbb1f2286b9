// A model's own chat template, with the clean-up that vLLM gives messages before it.

#include <algorithm>

#include "baton/base/clock.h"

#include "kimi_tools.h"
#include "message_values.h"
#include "prompt_format.h"

namespace baton::chat {
namespace {

using jinja::Origin;
using jinja::Value;

// `transformers` continues a message by appending this, rendering, and cutting the result there.
constexpr std::string_view kContinueMarker = "CONTINUE_FINAL_MESSAGE_TAG ";

struct ParsedTemplate {
  explicit ParsedTemplate(std::string_view source)
      : program(value_or_throw(jinja::Template::parse(source))),
        takes_content_parts(program.loops_over_message_content()),
        knows_developer_role(source.contains("'developer'") || source.contains("\"developer\"")),
        takes_typescript_tools(source.contains(kTypescriptToolsVariable)) {}

  jinja::Template program;
  bool takes_content_parts;
  bool knows_developer_role;
  bool takes_typescript_tools;
  // Found by trying it.
  std::string_view default_effort;        // if it fails without one
  bool needs_list_of_tools = false;       // even an empty one
  std::set<std::string_view> text_roles;  // whose parts it would print as a Python list
};

struct Rewritten {
  std::string instructions;
  std::string last_part;
};

// On the high side for most templates, since a prompt that outgrows it is copied.
std::size_t expected_bytes(const Conversation& conversation) {
  constexpr std::size_t kPerMessage = 96;
  constexpr std::size_t kPerTool = 1024;
  std::size_t bytes = kPerMessage + kPerTool * conversation.tools.size();
  for (const Message& message : conversation.messages) {
    bytes += kPerMessage + message.reasoning.value_or("").size();
    for (const std::string_view part : message.text_parts) bytes += part.size();
    for (const ToolCall& call : message.tool_calls)
      bytes += kPerMessage + call.arguments_text.size();
  }
  return std::min(bytes, Budget::max_text_bytes());
}

// An empty list is no tools: some templates print their tool instructions for any list.
Value tools(const Conversation& conversation, Origin origin) {
  if (conversation.tools.empty() || conversation.hides_tools) return Value::none();
  ArenaVector<Value> list;
  list.reserve(conversation.tools.size());
  for (const Json& tool : conversation.tools) list.push_back(Value::view_json(tool, origin));
  return Value::list(std::move(list));
}

// For a template that knows no developer role. The opening instructions become one turn, whose text
// `merged` holds.
void turn_developers_into_system(std::vector<Message>& messages, std::string& merged) {
  for (Message& message : messages) {
    if (message.role == "developer") message.role = "system";
  }
  const auto end = std::ranges::find_if_not(messages, is_instructions);
  if (end - messages.begin() < 2) return;
  for (const Message& message : std::span(messages.begin(), end)) {
    const std::string text = message.joined_text("\n");
    if (!text.empty()) merged += (merged.empty() ? "" : "\n\n") + text;
  }
  *messages.erase(messages.begin(), end - 1) = {.role = "system", .text_parts = {merged}};
}

// `marked` holds the new text.
void mark_end(Message& message, std::string& marked) {
  if (message.text_parts.empty()) message.text_parts.emplace_back();
  marked = std::string(message.text_parts.back()).append(kContinueMarker);
  message.text_parts.back() = marked;
}

void cut_at_marker(PromptText& prompt, const char* field) {
  const std::size_t at = prompt.text.rfind(kContinueMarker.substr(0, kContinueMarker.size() - 1));
  if (at == std::string::npos) {
    refuse(field, "the chat template leaves out the final message, so it cannot be continued");
  }
  // If the marker has lost its space, the template trims the message, and so must we.
  const bool trims = prompt.text.compare(at, kContinueMarker.size(), kContinueMarker) != 0;
  prompt.text.resize(at);
  if (trims) {
    static const jinja::Template trim =
        value_or_throw(jinja::Template::parse("{{ text.rstrip() }}"));
    prompt.text = value_or_throw(trim.render({{"text", Value::string(prompt.text)}}, {})).text;
  }
  const std::size_t end = prompt.text.size();
  std::erase_if(prompt.plain, [end](const ByteRange& range) { return range.begin >= end; });
  if (!prompt.plain.empty()) prompt.plain.back().end = std::min(prompt.plain.back().end, end);
}

class JinjaFormat final : public PromptFormat {
 public:
  JinjaFormat(const TemplateSources& sources, jinja::Variables special_tokens, bool protect)
      : source_(sources.standard),
        standard_(sources.standard),
        with_tools_(sources.with_tools),
        special_tokens_(std::move(special_tokens)),
        protect_(protect) {
    try_out(standard_);
    if (with_tools_) try_out(*with_tools_);
  }

  PromptText render(const Conversation& conversation, const std::tm& now) const override {
    return render(template_for(conversation), conversation, now);
  }

  // Resuming saves time for each message and call, and none for a long text: its digest takes as
  // long as copying and comparing it.
  bool may_resume(const Conversation& conversation) const override {
    constexpr std::size_t kMessagesPerCall = 4;
    constexpr std::size_t kLeastMessages = 48;
    constexpr std::size_t kLeastBytes = 32 << 10;
    // The end of a continued message is found by a search of the whole text.
    if (conversation.continue_final_message) return false;
    std::size_t work = 0;
    for (const Message& message : conversation.messages)
      work += 1 + kMessagesPerCall * message.tool_calls.size();
    return work >= kLeastMessages && expected_bytes(conversation) >= kLeastBytes;
  }

  PromptText resume(const Conversation& conversation, const std::tm& now,
                    jinja::Resume& resume) const override {
    return render(template_for(conversation), conversation, now, &resume);
  }

  bool mentions(std::string_view marker) const override { return source_.contains(marker); }

 private:
  const ParsedTemplate& template_for(const Conversation& conversation) const {
    return with_tools_ && !conversation.tools.empty() ? *with_tools_ : standard_;
  }

  void try_out(ParsedTemplate& parsed) const {
    const auto text_of = [&](std::vector<Message> messages) {
      const Conversation sample{.messages = std::move(messages)};
      return catching([&] { return render(parsed, sample, local_time()).text; }).value_or("");
    };
    const Message question{"user", {"A question"}};
    for (const std::string_view effort : {"", "medium", "high", "low"}) {
      parsed.default_effort = effort;
      parsed.needs_list_of_tools = false;
      parsed.needs_list_of_tools = text_of({question}).empty();
      if (!text_of({question}).empty()) break;
      parsed.default_effort = "";
    }
    const Message answer{
        .role = "assistant", .text_parts = {"An answer"}, .tool_calls = {{"abcdefghi", "f"}}};
    if (text_of({{"system", {"A rule"}}, question}).contains("'A rule'"))
      parsed.text_roles = {"system", "developer"};
    if (text_of({question, answer}).contains("'An answer'")) parsed.text_roles.insert("assistant");
  }

  PromptText render(const ParsedTemplate& chosen, const Conversation& conversation,
                    const std::tm& now, jinja::Resume* resume = nullptr) const {
    constexpr std::size_t kOwnVariables = 8;
    jinja::Variables variables;
    variables.reserve(special_tokens_.size() + kOwnVariables);
    variables = special_tokens_;
    variables.emplace_back("documents", Value::none());
    if (!chosen.default_effort.empty())
      variables.emplace_back("reasoning_effort", Value::string(chosen.default_effort));
    // Templates read one name or the other.
    if (const auto thinking =
            conversation.flag_argument().or_else([&] { return conversation.enable_thinking; })) {
      for (const char* name : {"enable_thinking", "thinking"})
        variables.emplace_back(name, Value::boolean(*thinking));
    }
    for (const auto& [name, value] : conversation.template_arguments) {
      variables.emplace_back(name, Value::view_json(value, origin_if(is_untrusted_argument(name))));
    }
    if (const auto effort = conversation.reasoning_effort)
      variables.emplace_back("reasoning_effort", Value::string(*effort));
    if (const auto budget = conversation.thinking_budget)
      variables.emplace_back("thinking_budget", Value::integer(*budget));
    Rewritten rewritten;
    MessageValues values(conversation, {protect_, chosen.takes_content_parts, chosen.text_roles});
    variables.emplace_back("messages", messages(conversation, chosen, values, rewritten));
    const Value offered = tools(conversation, origin_if(true));
    const bool is_missed = chosen.needs_list_of_tools && offered.is(jinja::Kind::none);
    variables.emplace_back("tools", is_missed ? Value::list({}) : offered);
    if (chosen.takes_typescript_tools)
      add_kimi_tool_variables(conversation.tools, origin_if(true), variables);
    variables.emplace_back("add_generation_prompt",
                           Value::boolean(conversation.add_generation_prompt));

    auto rendered = chosen.program.render(variables, now, {.changes_kept_lists = true},
                                          expected_bytes(conversation), resume);
    if (!rendered)
      refuse(conversation.fields.messages,
             "the model's chat template failed: " + rendered.error().message);
    PromptText prompt{.text = std::move(rendered->text), .plain = std::move(rendered->user_text)};
    Budget::require_text(prompt.text.size());
    if (conversation.continue_final_message)
      cut_at_marker(prompt, conversation.fields.continuation);
    return prompt;
  }

  Origin origin_if(bool is_untrusted) const {
    return protect_ && is_untrusted ? Origin::user : Origin::trusted;
  }

  // `rewritten` keeps the texts that are not the request's own.
  static Value messages(const Conversation& conversation, const ParsedTemplate& chosen,
                        MessageValues& values, Rewritten& rewritten) {
    const bool has_unknown_role =
        !chosen.knows_developer_role &&
        std::ranges::count(conversation.messages, "developer", &Message::role) > 0;
    if (!has_unknown_role && !conversation.continue_final_message)
      return values.list_of(conversation.messages);

    std::vector<Message> cleaned = conversation.messages;
    if (has_unknown_role) turn_developers_into_system(cleaned, rewritten.instructions);
    if (conversation.continue_final_message) mark_end(cleaned.back(), rewritten.last_part);
    return values.list_of(cleaned);
  }

  std::string source_;
  ParsedTemplate standard_;
  std::optional<ParsedTemplate> with_tools_;
  jinja::Variables special_tokens_;
  bool protect_;
};

}  // namespace

std::unique_ptr<PromptFormat> make_jinja_format(const TemplateSources& sources,
                                                jinja::Variables special_tokens, bool protect) {
  return std::make_unique<JinjaFormat>(sources, std::move(special_tokens), protect);
}

}  // namespace baton::chat
