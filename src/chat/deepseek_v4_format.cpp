// The format of DeepSeek V4, which is published as a Python encoder and not as a template. The
// fixed texts are the model's own prompt.

#include <algorithm>
#include <map>

#include "baton/base/file.h"

#include "deepseek_writer.h"
#include "json_text.h"

namespace baton::chat::deepseek {
namespace {

constexpr std::string_view kV4ToolsOpening = R"(

## Tools

You have access to a set of tools to help answer the user's question. You can invoke tools by writing a "<｜DSML｜tool_calls>" block like the following:

<｜DSML｜tool_calls>
<｜DSML｜invoke name="$TOOL_NAME">
<｜DSML｜parameter name="$PARAMETER_NAME" string="true|false">$PARAMETER_VALUE</｜DSML｜parameter>
...
</｜DSML｜invoke>
<｜DSML｜invoke name="$TOOL_NAME2">
...
</｜DSML｜invoke>
</｜DSML｜tool_calls>

String parameters should be specified as is and set `string="true"`. For all other types (numbers, booleans, arrays, objects), pass the value in JSON format and set `string="false"`.

If thinking_mode is enabled (triggered by <think>), you MUST output your complete reasoning inside <think>...</think> BEFORE any tool calls or final response.

Otherwise, output directly after </think> with tool calls or final response.

### Available Tool Schemas

)";

constexpr std::string_view kV4ToolsClosing = R"(
You MUST strictly follow the above defined tool name and parameter schemas to invoke tool calls.
)";

constexpr std::string_view kAbsoluteEffort =
    R"(Reasoning Effort: Absolute maximum with no shortcuts permitted.
You MUST be very thorough in your thinking and comprehensively decompose the problem to resolve the root cause, rigorously stress-testing your logic against all potential paths, edge cases, and adversarial scenarios.
Explicitly write out your entire deliberation process, documenting every intermediate step, considered alternative, and rejected hypothesis to ensure absolutely no assumption is left unchecked.

)";

constexpr std::string_view kBeyondEffort =
    R"(Reasoning Effort: Beyond maximum — exhaustive, relentless, and uncompromising.
You MUST reason with the utmost depth and rigor, leaving absolutely nothing to chance: exhaustively decompose the problem into its most fundamental components, trace every causal chain to its root, and resolve the underlying cause rather than any surface symptom.
Do not stop reasoning until you have independently verified the solution from multiple angles and are certain that no assumption remains unchecked and no error remains undiscovered.

)";

// What opens a prompt in thinking mode. Lower efforts have nothing.
struct Preambles {
  std::string_view high = kAbsoluteEffort;
  std::string_view max = kBeyondEffort;

  std::string_view of(std::optional<std::string_view> effort) const {
    if (!effort || effort == "minimal" || effort == "low" || effort == "medium") return "";
    return effort == "max" ? max : high;
  }
};

// The preview checkpoints have one level less. Only the encoder in their folder tells them apart.
Preambles find_preambles(const std::filesystem::path& model_dir) {
  const std::filesystem::path encoder = model_dir / "encoding/encoding_dsv4.py";
  if (!is_present(encoder)) return {};
  const std::string code = value_or_throw(read_file(encoder));
  const bool is_preview = code.contains("Absolute maximum") && !code.contains("Beyond maximum");
  return is_preview ? Preambles{.high = "", .max = kAbsoluteEffort} : Preambles();
}

// Tool results are part of a user's turn.
bool is_from_user(const Message& message) {
  return message.role == "user" || message.role == "tool";
}

class V4Writer : Writer {
 public:
  V4Writer(const Conversation& conversation, bool protect)
      : Writer(conversation, protect),
        effort_(conversation.reasoning_effort ? conversation.reasoning_effort
                                              : conversation.argument("reasoning_effort").string()),
        thinking_(effort_ != "none" &&
                  asks_for_thinking(conversation).value_or(effort_.has_value())) {
    if (!conversation.tools.empty() || conversation.argument("drop_thinking").boolean() == false)
      return;
    for (std::size_t i = 0; i < messages_.size(); ++i) {
      if (is_from_user(messages_[i])) thinks_from_ = i + 1;
    }
  }

  PromptText write(const Preambles& preambles) && {
    prompt.append(kBegin).append(thinking_ ? preambles.of(effort_) : "");
    std::size_t next = 0;
    if (is_instructions(messages_[0])) prompt.append(text_of(next++));
    write_tools();
    if (next > 0 || !conversation.tools.empty()) open_reply_before(next);
    while (next < messages_.size()) {
      if (is_from_user(messages_[next])) {
        next = write_user_turn(next);
      } else if (is_instructions(messages_[next])) {
        prompt.append(text_of(next++));
      } else {
        write_answer(next++);
        if (next < messages_.size()) continue;
      }
      open_reply_before(next);
    }
    return std::move(prompt);
  }

 private:
  std::string text_of(std::size_t index) const { return messages_[index].joined_text("\n\n"); }
  bool thinks_at(std::size_t index) const { return thinking_ && index >= thinks_from_; }

  void open_reply_before(std::size_t index) {
    const bool is_reply = index < messages_.size() ? messages_[index].role == "assistant"
                                                   : conversation.add_generation_prompt;
    if (is_reply) prompt.append(kAssistant).append(thinks_at(index) ? kThink : kEndThink);
  }

  void write_tools() {
    if (conversation.tools.empty()) return;
    prompt.append(kV4ToolsOpening);
    for (const Json& tool : conversation.tools)
      write_untrusted(python_json(tool["function"]) + "\n");
    prompt.append(kV4ToolsClosing);
  }

  void write_answer(std::size_t index) {
    write_reply(index, text_of(index), thinks_at(index), "tool_calls");
    const std::vector<ToolCall>& calls = messages_[index].tool_calls;
    if (!calls.empty()) call_places_.clear();
    Budget::spend(8 * calls.size());
    for (std::size_t place = 0; place < calls.size(); ++place) {
      const std::string_view id = calls[place].id.value_or("");
      if (!id.empty()) call_places_[id] = place;
    }
  }

  // A result has no id in the prompt, so the model tells whose it is by its place alone.
  std::vector<std::size_t> results_in_call_order(std::size_t begin, std::size_t end) const {
    std::vector<std::pair<std::size_t, std::size_t>> places;
    Budget::spend(8 * (end - begin));
    for (std::size_t index = begin; index < end; ++index) {
      if (messages_[index].role != "tool") continue;
      const auto call = call_places_.find(messages_[index].tool_call_id.value_or(""));
      places.emplace_back(call == call_places_.end() ? 0 : call->second, index);
    }
    std::ranges::sort(places);
    std::vector<std::size_t> results;
    results.reserve(places.size());
    for (const auto& [place, index] : places) results.push_back(index);
    return results;
  }

  // Returns the index after the turn.
  std::size_t write_user_turn(std::size_t begin) {
    std::size_t end = begin;
    while (end < messages_.size() && is_from_user(messages_[end])) ++end;
    const std::vector<std::size_t> results = results_in_call_order(begin, end);
    for (std::size_t index = begin, written = 0; index < end; ++index) {
      prompt.append(index == begin ? kUser : "\n\n");
      const bool is_result = messages_[index].role == "tool";
      prompt.append(is_result ? "<tool_result>" : "");
      write_untrusted(text_of(is_result ? results[written++] : index));
      prompt.append(is_result ? "</tool_result>" : "");
    }
    return end;
  }

  const std::vector<Message>& messages_ = conversation.messages;
  std::optional<std::string_view> effort_;
  bool thinking_;
  // Without tools, reasoning is dropped from before the last user turn.
  std::size_t thinks_from_ = 0;
  std::map<std::string_view, std::size_t> call_places_;  // of the latest calls, by id
};

class V4Format final : public Format {
 public:
  V4Format(Preambles preambles, bool protect) : preambles_(preambles), protect_(protect) {}

  PromptText render(const Conversation& conversation, const std::tm&) const override {
    return V4Writer(conversation, protect_).write(preambles_);
  }

 private:
  Preambles preambles_;
  bool protect_;
};

}  // namespace
}  // namespace baton::chat::deepseek

namespace baton::chat {

std::unique_ptr<PromptFormat> make_deepseek_v4_format(const std::filesystem::path& model_dir,
                                                      bool protect) {
  return std::make_unique<deepseek::V4Format>(deepseek::find_preambles(model_dir), protect);
}

}  // namespace baton::chat
