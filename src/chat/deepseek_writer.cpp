#include "deepseek_writer.h"

#include "json_text.h"

namespace baton::chat::deepseek {

std::optional<bool> asks_for_thinking(const Conversation& conversation) {
  const auto thinking = conversation.argument("thinking").boolean();
  if (thinking == true) return true;
  if (const auto enabled = conversation.argument("enable_thinking").boolean()) return enabled;
  return thinking ? thinking : conversation.enable_thinking;
}

Writer::Writer(const Conversation& conversation, bool protect)
    : conversation(conversation), protect_(protect) {
  if (conversation.continue_final_message && conversation.messages.back().role != "assistant") {
    refuse(conversation.fields.continuation,
           "only an assistant message can be continued in this model's format");
  }
}

void Writer::write_untrusted(std::string_view text) {
  protect_ ? prompt.append_plain(text) : prompt.append(text);
}

void Writer::write_reply(std::size_t index, std::string_view content, bool with_reasoning,
                         std::string_view block) {
  const Message& message = conversation.messages[index];
  const bool has_calls = !message.tool_calls.empty();
  const bool continued = is_last(index) && conversation.continue_final_message;
  if (with_reasoning) {
    const bool still_thinking = continued && content.empty() && !has_calls;
    prompt.append(message.reasoning.value_or("")).append(still_thinking ? "" : kEndThink);
  }
  prompt.append(content);
  if (has_calls) write_calls(message, block);
  if (!continued) prompt.append(kEndOfSentence);
}

void Writer::write_calls(const Message& message, std::string_view block) {
  JsonParser parser;
  prompt.append("\n\n<｜DSML｜").append(block).append(">\n");
  for (const ToolCall& call : message.tool_calls) {
    prompt.append("<｜DSML｜invoke name=\"");
    write_untrusted(call.name);
    prompt.append("\">");
    const auto parameters = arguments_object(call, parser).members();
    for (const auto& [key, value] : parameters) {
      const auto raw = value.string();
      prompt.append("\n<｜DSML｜parameter name=\"");
      write_untrusted(key);
      prompt.append(raw ? R"(" string="true">)" : R"(" string="false">)");
      write_untrusted(raw ? std::string(*raw) : python_json(value));
      prompt.append("</｜DSML｜parameter>");
    }
    prompt.append(parameters.empty() ? "\n\n</｜DSML｜invoke>\n" : "\n</｜DSML｜invoke>\n");
  }
  prompt.append("</｜DSML｜").append(block).append(">");
}

}  // namespace baton::chat::deepseek
