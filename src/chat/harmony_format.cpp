// Harmony, the format of GPT-OSS, with vLLM's mapping from Chat Completions.

#include <map>

#include "baton/base/json_fields.h"

#include "harmony_tools.h"
#include "json_text.h"
#include "prompt_format.h"

namespace baton::chat {
namespace {

struct Header {
  std::string_view author;
  std::string_view recipient;
  std::string_view channel;
  bool is_call = false;
};

bool is_final_answer(const Message& message) {
  return message.role == "assistant" && message.tool_calls.empty() &&
         !std::ranges::all_of(message.text_parts, &std::string_view::empty);
}

std::string system_text(const Conversation& conversation, const std::tm& now) {
  const Json effort_field = conversation.argument("reasoning_effort");
  const std::string_view effort = conversation.reasoning_effort.value_or(
      effort_field.is_set() ? effort_field.string().value_or("") : "medium");
  if (effort != "low" && effort != "medium" && effort != "high") {
    reject_field(conversation.fields.effort, "must be low, medium or high for this model");
  }
  return fmt::format(
      "You are ChatGPT, a large language model trained by OpenAI.\n"
      "Knowledge cutoff: 2024-06\n"
      "Current date: {:04}-{:02}-{:02}\n\n"
      "Reasoning: {}\n\n"
      "# Valid channels: analysis, commentary, final. Channel must be included for every "
      "message.{}",
      now.tm_year + 1900, now.tm_mon + 1, now.tm_mday, effort,
      conversation.tools.empty()
          ? ""
          : "\nCalls to these tools must go to the commentary channel: 'functions'.");
}

std::string instructions_text(const Message& message) {
  return "# Instructions\n\n" + message.joined_text("");
}

class HarmonyWriter {
 public:
  // The library tokenizes the pieces of a header and the parts of a text each on their own.
  void write(const Header& header, std::span<const std::string_view> parts) {
    prompt.append("<|start|>");
    prompt.append_plain(header.author);
    if (!header.recipient.empty()) {
      // After anything but white space, the tokenizer starts afresh at this space anyway.
      if (std::isgraph(static_cast<unsigned char>(header.author.back())) == 0) cut();
      prompt.append_plain(fmt::format(" to={}", header.recipient));
    }
    if (!header.channel.empty()) prompt.append("<|channel|>").append(header.channel);
    prompt.append(header.is_call ? " json<|message|>" : "<|message|>");
    for (std::size_t i = 0; i < parts.size(); ++i) {
      if (i > 0) cut();
      prompt.append_plain(parts[i]);
    }
    prompt.append(header.is_call ? "<|call|>" : "<|end|>");
  }

  void write(const Header& header, std::string_view text) { write(header, std::span(&text, 1)); }

  // Reasoning counts only until the next final answer.
  void write_assistant(const Message& message, bool keep_reasoning) {
    const std::string preamble = message.tool_calls.empty() ? "" : message.joined_text("");
    if (!preamble.empty()) write({"assistant", "", "commentary"}, preamble);
    if (keep_reasoning && !message.reasoning.value_or("").empty()) {
      write({"assistant", "", "analysis"}, *message.reasoning);
    }
    if (is_final_answer(message)) write({"assistant", "", "final"}, message.text_parts);
    for (const ToolCall& call : message.tool_calls) {
      const bool is_only_an_object = call.arguments.is_object() && call.arguments_text.empty();
      write({"assistant", fmt::format("functions.{}", call.name), "commentary", true},
            is_only_an_object ? python_json(call.arguments) : std::string(call.arguments_text));
    }
  }

  PromptText prompt;

 private:
  void cut() { prompt.cuts.push_back(prompt.text.size()); }
};

// Returns the messages that follow the opening instructions.
std::span<const Message> write_opening(HarmonyWriter& writer, const Conversation& conversation,
                                       const std::tm& now) {
  writer.write({"system"}, system_text(conversation, now));

  std::span<const Message> messages = conversation.messages;
  std::string developer;
  if (is_instructions(messages.front())) {
    if (!messages.front().joined_text("").empty() || !conversation.tools.empty()) {
      developer = instructions_text(messages.front());
    }
    messages = messages.subspan(1);
  }
  if (!conversation.tools.empty()) {
    developer += (developer.empty() ? "" : "\n\n") + harmony_tools_section(conversation.tools);
  }
  if (!developer.empty()) writer.write({"developer"}, developer);
  return messages;
}

class HarmonyFormat final : public PromptFormat {
 public:
  PromptText render(const Conversation& conversation, const std::tm& now) const override {
    if (conversation.continue_final_message) {
      refuse(conversation.fields.continuation,
             "a last assistant message cannot be continued in the Harmony format");
    }
    HarmonyWriter writer;
    const std::span<const Message> messages = write_opening(writer, conversation, now);

    std::size_t after_last_answer = 0;
    for (std::size_t i = 0; i < messages.size(); ++i) {
      if (is_final_answer(messages[i])) after_last_answer = i + 1;
    }

    // By call id. Some clients number each turn's calls afresh, so the latest call so far counts.
    std::map<std::string_view, std::string_view> tool_names;
    for (std::size_t i = 0; i < messages.size(); ++i) {
      const Message& message = messages[i];
      if (is_instructions(message)) {
        writer.write({"developer"}, instructions_text(message));
      } else if (message.role == "user") {
        writer.write({"user"}, message.text_parts);
      } else if (message.role == "tool") {
        const std::string author =
            fmt::format("functions.{}", tool_names[message.tool_call_id.value_or("")]);
        writer.write({author, "assistant", "commentary"}, message.joined_text(""));
      } else {
        for (const ToolCall& call : message.tool_calls)
          tool_names[call.id.value_or("")] = call.name;
        writer.write_assistant(message, i >= after_last_answer);
      }
    }
    if (conversation.add_generation_prompt) writer.prompt.append("<|start|>assistant");
    return std::move(writer.prompt);
  }

  std::vector<std::string_view> required_tokens() const override {
    return {"<|start|>", "<|channel|>", "<|message|>", "<|end|>", "<|call|>", "<|return|>"};
  }

  // Not <|end|>, which closes a message while the turn goes on.
  std::vector<std::string_view> end_tokens() const override { return {"<|return|>", "<|call|>"}; }
};

}  // namespace

std::unique_ptr<PromptFormat> make_harmony_format() {
  return std::make_unique<HarmonyFormat>();
}

}  // namespace baton::chat
