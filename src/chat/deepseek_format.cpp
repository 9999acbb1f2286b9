// The format of DeepSeek V3.2, which is published as a Python encoder and not as a template. This
// writes what vLLM's copy of that encoder writes. The fixed texts are the model's own prompt.

#include "baton/base/json_fields.h"

#include "json_text.h"
#include "prompt_format.h"

namespace baton::chat {
namespace {

constexpr std::string_view kBegin = "<｜begin▁of▁sentence｜>";
constexpr std::string_view kEndOfSentence = "<｜end▁of▁sentence｜>";
constexpr std::string_view kUser = "<｜User｜>";
constexpr std::string_view kAssistant = "<｜Assistant｜>";
constexpr std::string_view kThink = "<think>";
constexpr std::string_view kEndThink = "</think>";

constexpr std::string_view kToolsIntroduction = R"(

## Tools
You have access to a set of tools you can use to answer the user's question.
You can invoke functions by writing a "<｜DSML｜function_calls>" block like the following as part of your reply to the user:
<｜DSML｜function_calls>
<｜DSML｜invoke name="$FUNCTION_NAME">
<｜DSML｜parameter name="$PARAMETER_NAME" string="true|false">$PARAMETER_VALUE</｜DSML｜parameter>
...
</｜DSML｜invoke>
<｜DSML｜invoke name="$FUNCTION_NAME2">
...
</｜DSML｜invoke>
</｜DSML｜function_calls>
String and scalar parameters should be specified as is without any escaping or quotes, while lists and objects should use JSON format. The "string" attribute should be set to "true" for string type parameters and "false" for other types (numbers, booleans, arrays, objects).
If the thinking_mode is enabled, then after function results you should strongly consider outputting a thinking block. Here is an example:
<｜DSML｜function_calls>
...
</｜DSML｜function_calls>
<function_results>
...
</function_results>
<think>...thinking about results</think>
Here are the functions available in JSONSchema format:
<functions>
)";

// Writes one conversation.
class DeepseekWriter {
 public:
  DeepseekWriter(const Conversation& conversation, bool protect)
      : conversation_(conversation),
        protect_(protect),
        thinking_(conversation.argument("thinking").boolean() == true ||
                  conversation.argument("enable_thinking")
                      .boolean()
                      .value_or(conversation.enable_thinking == true)) {
    for (std::size_t i = 0; i < conversation.messages.size(); ++i) {
      const std::string_view role = conversation.messages[i].role;
      if (role == "user" || role == "developer") current_turn_ = i;
    }
  }

  PromptText write() && {
    const std::vector<Message>& messages = conversation_.messages;
    if (conversation_.continue_final_message && messages.back().role != "assistant") {
      refuse(conversation_.fields.continuation,
             "only an assistant message can be continued in this model's format");
    }
    prompt_.append(kBegin);
    write_tools();
    for (std::size_t i = 0; i < messages.size(); ++i) {
      const Message& message = messages[i];
      if (message.role == "system") prompt_.append(message.joined_text("\n"));
      if (message.role == "user" || message.role == "developer") write_question(message, i);
      if (message.role == "assistant") write_answer(message, i);
      if (message.role == "tool") write_result(message, i);
    }
    return std::move(prompt_);
  }

 private:
  bool is_last(std::size_t index) const { return index + 1 == conversation_.messages.size(); }
  // Reasoning is written only for the turn in progress.
  bool thinks_at(std::size_t index) const { return thinking_ && index >= current_turn_; }
  std::string_view opening_at(std::size_t index) const {
    return thinks_at(index) ? kThink : kEndThink;
  }

  // For what an end user, a tool or its maker may have written.
  void write_untrusted(std::string_view text) {
    protect_ ? prompt_.append_plain(text) : prompt_.append(text);
  }

  void write_content(const Message& message) {
    if (message.role != "developer") return write_untrusted(message.joined_text("\n"));
    prompt_.append(message.joined_text("\n"));
  }

  void write_tools() {
    if (conversation_.tools.empty()) return;
    prompt_.append(kToolsIntroduction);
    for (const Json& tool : conversation_.tools)
      write_untrusted(python_json(tool["function"]) + "\n");
    prompt_.append("</functions>\n");
  }

  void write_calls(const Message& message) {
    JsonParser parser;
    prompt_.append("\n\n<｜DSML｜function_calls>\n");
    for (const ToolCall& call : message.tool_calls) {
      prompt_.append("<｜DSML｜invoke name=\"");
      write_untrusted(call.name);
      prompt_.append("\">");
      const auto parameters = arguments_object(call, parser).members();
      for (const auto& [key, value] : parameters) {
        const auto raw = value.string();
        prompt_.append("\n<｜DSML｜parameter name=\"");
        write_untrusted(key);
        prompt_.append(raw ? R"(" string="true">)" : R"(" string="false">)");
        write_untrusted(raw ? std::string(*raw) : python_json(value));
        prompt_.append("</｜DSML｜parameter>");
      }
      prompt_.append(parameters.empty() ? "\n\n</｜DSML｜invoke>\n" : "\n</｜DSML｜invoke>\n");
    }
    prompt_.append("</｜DSML｜function_calls>");
  }

  void write_question(const Message& message, std::size_t index) {
    const bool is_developer = message.role == "developer";
    // The encoder fails on this too: it drops the message, and then loses count.
    if (is_developer && thinking_ && conversation_.messages.back().role == "user") {
      refuse_message(index, "cannot precede a new user turn in thinking mode; use the role system");
    }
    if (is_developer && message.joined_text("\n").empty()) refuse_message(index, "is empty");

    unanswered_calls_ = 0;
    prompt_.append(kUser).append(is_developer ? "\n\n# The user's message is: " : "");
    write_content(message);
    if (!is_last(index) || conversation_.add_generation_prompt) {
      prompt_.append(kAssistant).append(opening_at(index));
    }
  }

  void write_answer(const Message& message, std::size_t index) {
    const std::string content = message.joined_text("\n");
    const std::string_view reasoning = message.reasoning.value_or("");
    const bool has_calls = !message.tool_calls.empty();
    const bool continued = is_last(index) && conversation_.continue_final_message;
    if (thinks_at(index)) {
      if (reasoning.empty() && !has_calls)
        refuse_message(index, "needs reasoning or tool calls in thinking mode");
      const bool still_thinking = continued && content.empty() && !has_calls;
      prompt_.append(reasoning).append(still_thinking ? "" : kEndThink);
    }
    prompt_.append(content);
    if (has_calls) write_calls(message);
    if (!continued) prompt_.append(kEndOfSentence);
    if (is_last(index) && conversation_.add_generation_prompt) {
      prompt_.append(kAssistant).append(opening_at(index));
    }
    unanswered_calls_ = message.tool_calls.size();
  }

  // The results of one message's calls share a block.
  void write_result(const Message& message, std::size_t index) {
    if (unanswered_calls_ == 0) refuse_message(index, "answers no tool call");
    if (conversation_.messages[index - 1].role != "tool") prompt_.append("\n\n<function_results>");
    prompt_.append("\n<result>");
    write_content(message);
    prompt_.append("</result>");
    if (--unanswered_calls_ == 0)
      prompt_.append("\n</function_results>\n\n").append(opening_at(index));
  }

  [[noreturn]] void refuse_message(std::size_t index, std::string_view problem) const {
    const std::string& field = conversation_.messages[index].field;
    reject_field(field.empty() ? fmt::format("messages[{}]", index) : field, problem);
  }

  const Conversation& conversation_;
  bool protect_;
  bool thinking_;
  std::size_t current_turn_ = 0;  // the last user or developer message
  std::size_t unanswered_calls_ = 0;
  PromptText prompt_;
};

class DeepSeekFormat final : public PromptFormat {
 public:
  explicit DeepSeekFormat(bool protect) : protect_(protect) {}

  PromptText render(const Conversation& conversation, const std::tm&) const override {
    return DeepseekWriter(conversation, protect_).write();
  }

  bool mentions(std::string_view marker) const override { return marker == kThink; }

  std::vector<std::string_view> required_tokens() const override {
    return {kBegin, kEndOfSentence, kUser, kAssistant};
  }
  std::vector<std::string_view> end_tokens() const override { return {kEndOfSentence}; }

 private:
  bool protect_;
};

}  // namespace

std::unique_ptr<PromptFormat> make_deepseek_format(bool protect) {
  return std::make_unique<DeepSeekFormat>(protect);
}

}  // namespace baton::chat
