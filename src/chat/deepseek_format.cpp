// The format of DeepSeek V3.2, which is published as a Python encoder and not as a template. This
// writes what vLLM's copy of that encoder writes. The fixed texts are the model's own prompt.

#include "baton/base/json_fields.h"

#include "deepseek_writer.h"
#include "json_text.h"

namespace baton::chat::deepseek {
namespace {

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

class V32Writer : Writer {
 public:
  V32Writer(const Conversation& conversation, bool protect)
      : Writer(conversation, protect), thinking_(asks_for_thinking(conversation) == true) {
    for (std::size_t i = 0; i < conversation.messages.size(); ++i) {
      const std::string_view role = conversation.messages[i].role;
      if (role == "user" || role == "developer") current_turn_ = i;
    }
  }

  PromptText write() && {
    const std::vector<Message>& messages = conversation.messages;
    prompt.append(kBegin);
    write_tools();
    for (std::size_t i = 0; i < messages.size(); ++i) {
      const Message& message = messages[i];
      if (message.role == "system") prompt.append(message.joined_text("\n"));
      if (message.role == "user" || message.role == "developer") write_question(message, i);
      if (message.role == "assistant") write_answer(message, i);
      if (message.role == "tool") write_result(message, i);
    }
    return std::move(prompt);
  }

 private:
  // Reasoning is written only for the turn in progress.
  bool thinks_at(std::size_t index) const { return thinking_ && index >= current_turn_; }
  std::string_view opening_at(std::size_t index) const {
    return thinks_at(index) ? kThink : kEndThink;
  }

  void write_content(const Message& message) {
    if (message.role != "developer") return write_untrusted(message.joined_text("\n"));
    prompt.append(message.joined_text("\n"));
  }

  void write_tools() {
    if (conversation.tools.empty()) return;
    prompt.append(kToolsIntroduction);
    for (const Json& tool : conversation.tools)
      write_untrusted(python_json(tool["function"]) + "\n");
    prompt.append("</functions>\n");
  }

  void write_question(const Message& message, std::size_t index) {
    const bool is_developer = message.role == "developer";
    // The encoder fails on this too: it drops the message, and then loses count.
    if (is_developer && thinking_ && conversation.messages.back().role == "user") {
      refuse_message(index, "cannot precede a new user turn in thinking mode; use the role system");
    }
    if (is_developer && message.joined_text("\n").empty()) refuse_message(index, "is empty");

    unanswered_calls_ = 0;
    prompt.append(kUser).append(is_developer ? "\n\n# The user's message is: " : "");
    write_content(message);
    if (!is_last(index) || conversation.add_generation_prompt) {
      prompt.append(kAssistant).append(opening_at(index));
    }
  }

  void write_answer(const Message& message, std::size_t index) {
    if (thinks_at(index) && message.reasoning.value_or("").empty() && message.tool_calls.empty())
      refuse_message(index, "needs reasoning or tool calls in thinking mode");
    write_reply(index, message.joined_text("\n"), thinks_at(index), "function_calls");
    if (is_last(index) && conversation.add_generation_prompt) {
      prompt.append(kAssistant).append(opening_at(index));
    }
    unanswered_calls_ = message.tool_calls.size();
  }

  // The results of one message's calls share a block.
  void write_result(const Message& message, std::size_t index) {
    if (unanswered_calls_ == 0) refuse_message(index, "answers no tool call");
    if (conversation.messages[index - 1].role != "tool") prompt.append("\n\n<function_results>");
    prompt.append("\n<result>");
    write_content(message);
    prompt.append("</result>");
    if (--unanswered_calls_ == 0)
      prompt.append("\n</function_results>\n\n").append(opening_at(index));
  }

  [[noreturn]] void refuse_message(std::size_t index, std::string_view problem) const {
    const std::string& field = conversation.messages[index].field;
    reject_field(field.empty() ? fmt::format("messages[{}]", index) : field, problem);
  }

  bool thinking_;
  std::size_t current_turn_ = 0;  // the last user or developer message
  std::size_t unanswered_calls_ = 0;
};

class V32Format final : public Format {
 public:
  explicit V32Format(bool protect) : protect_(protect) {}

  PromptText render(const Conversation& conversation, const std::tm&) const override {
    return V32Writer(conversation, protect_).write();
  }

 private:
  bool protect_;
};

}  // namespace
}  // namespace baton::chat::deepseek

namespace baton::chat {

std::unique_ptr<PromptFormat> make_deepseek_format(bool protect) {
  return std::make_unique<deepseek::V32Format>(protect);
}

}  // namespace baton::chat
