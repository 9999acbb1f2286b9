#include "probes.h"

#include <algorithm>

#include "baton/base/clock.h"

#include "reply/learn_calls.h"

namespace baton::chat {
namespace {

constexpr std::string_view kSample = R"({
  "tool": {"type": "function", "function": {"name": "zprobe", "description": "A sample tool",
    "parameters": {"type": "object", "required": [], "properties": {
      "zalpha": {"type": "string", "description": "A"},
      "zbeta": {"type": "integer", "description": "B"},
      "zgamma": {"type": "object", "description": "C"}}}}}})";

Message result_of(const ToolCall& call, std::string_view text) {
  return {.role = "tool", .text_parts = {text}, .tool_call_id = call.id};
}

Message calling(std::vector<ToolCall> calls) {
  return {.role = "assistant", .tool_calls = std::move(calls)};
}

class HabitDetector {
 public:
  HabitDetector(const PromptFormat& format, bool with_tools) : probe_(format, with_tools) {}

  TemplateHabits detect() && {
    habits_.takes_tools = probe_.has_tool();
    habits_.shows_tools = render({question_}).contains(kSampleTool);
    habits_.needs_text_arguments = probe_.needs_text_arguments();
    // A template for one purpose, such as a classifier's, leaves turns out by design.
    if (!takes({question_, answer_, follow_up_})) return {};
    detect_turns();
    detect_calls();
    return habits_;
  }

 private:
  std::string render(std::vector<Message> messages) const {
    return probe_.render({.messages = std::move(messages)});
  }

  // Whether it neither refuses these nor leaves one of their texts out.
  bool takes(const std::vector<Message>& messages) const {
    const std::string text = render(messages);
    return !text.empty() && std::ranges::all_of(messages, [&](const Message& message) {
      return text.contains(message.joined_text(""));
    });
  }

  // At the very end it would stand inside the model's own turn.
  bool ends_with_reminder(std::vector<Message> messages) const {
    const std::string_view last = messages.back().text_parts[0];
    const std::string_view reminder = reminder_.text_parts[0];
    messages.push_back(reminder_);
    const std::string text = render(std::move(messages));
    return text.contains(reminder) && text.find(reminder) > text.find(last) &&
           !text.ends_with(reminder);
  }

  void detect_turns() {
    const Message rule{"system", {"A rule"}};
    const Message second_answer{"assistant", {"A second answer"}};
    habits_.takes_system = takes({rule, question_});
    habits_.takes_two_systems = takes({rule, reminder_, question_});
    habits_.takes_later_system = takes({rule, question_, answer_, reminder_, follow_up_}) &&
                                 takes({question_, answer_, follow_up_, reminder_});
    habits_.takes_system_before_answer =
        !render({question_, reminder_}).ends_with(reminder_.text_parts[0]) ||
        render({question_}).ends_with(question_.text_parts[0]);
    habits_.keeps_later_system_in_place = ends_with_reminder({question_, answer_, follow_up_});
    habits_.takes_developer = takes({{"developer", {"A rule"}}, question_, answer_, follow_up_});
    habits_.takes_two_questions = takes({question_, follow_up_});
    habits_.takes_two_answers = takes({question_, answer_, second_answer, follow_up_});
    habits_.takes_answer_first = takes({answer_, question_});
    habits_.takes_no_question = !render({rule}).empty();
    habits_.takes_empty_messages = takes({question_, {"assistant", {""}}, {"user", {""}}});
  }

  void detect_calls() {
    const ToolCall call = probe_.call(0);
    ToolCall second = probe_.call(1);
    second.name = "zsecond";
    const Message result = result_of(call, "A result");
    const Message second_result = result_of(second, "A second result");
    const std::string text = render({question_, calling({call}), result});
    habits_.writes_calls = text.contains("zvalue");
    habits_.writes_results = text.contains(result.text_parts[0]);
    habits_.reads_result_ids = habits_.prints_result_names = false;
    if (!habits_.writes_calls || !habits_.writes_results) return;

    habits_.keeps_later_system_in_place = habits_.keeps_later_system_in_place &&
                                          ends_with_reminder({question_, calling({call}), result});
    habits_.takes_user_after_result = takes({question_, calling({call}), result, follow_up_});
    habits_.takes_stray_results =
        takes({question_, result}) && takes({question_, calling({call}), follow_up_, result});
    habits_.takes_system_in_tool_loop = takes({reminder_, question_, calling({call}), result});
    Message thinking = calling({call});
    thinking.reasoning = "A thought";
    const auto keeps_thought = [&](std::vector<Message> messages) {
      return probe_.render({.messages = std::move(messages), .enable_thinking = true})
          .contains("A thought");
    };
    habits_.forgets_thoughts_at_a_question =
        keeps_thought({question_, thinking, result}) &&
        !keeps_thought({question_, thinking, result, follow_up_});
    habits_.takes_unanswered_calls = takes({question_, calling({call}), follow_up_});

    ToolCall foreign = call;
    foreign.id = "call_5f2a9c01d7";
    habits_.takes_any_call_id = takes({question_, calling({foreign}), result_of(foreign, "Done")});
    const std::string both = render({question_, calling({call, second}), result, second_result});
    const std::size_t first_value = both.find("zvalue");
    habits_.takes_several_calls = first_value != std::string::npos &&
                                  both.find("zvalue", first_value + 1) != std::string::npos;
    if (habits_.takes_several_calls && habits_.takes_stray_results) {
      habits_.takes_stray_results =
          takes({question_, calling({call, second}), result, second_result, answer_,
                 result_of(second, "The same again")});
    }
    const auto after_result = [&](const std::string& prompt) {
      return prompt.substr(std::min(prompt.rfind(result.text_parts[0]), prompt.size()));
    };
    habits_.takes_some_results =
        !habits_.takes_several_calls ||
        after_result(render({question_, calling({call, second}), result})) == after_result(text);
    habits_.prints_result_names = tells_results_apart(call, second);
    habits_.reads_result_ids = tells_results_apart(call, probe_.call(1));
  }

  bool tells_results_apart(const ToolCall& one, const ToolCall& other) const {
    const auto answered = [&](const ToolCall& first, const ToolCall& second) {
      return render(
          {question_, calling({one, other}), result_of(first, "A"), result_of(second, "B")});
    };
    return answered(one, other) != answered(other, one);
  }

  const Probe probe_;
  const Message question_ = Probe::question();
  const Message answer_{"assistant", {"An answer"}};
  const Message follow_up_{"user", {"The latest words"}};
  const Message reminder_{"system", {"A reminder"}};
  TemplateHabits habits_;
};

}  // namespace

Probe::Probe(const PromptFormat& format, bool with_tool)
    : format_(format),
      sample_(value_or_throw(sample_parser_.parse(kSample))),
      arguments_(value_or_throw(arguments_parser_.parse(kSampleArguments))),
      has_tool_(with_tool) {
  if (render({.messages = {question()}}).empty()) has_tool_ = false;
  const Conversation with_call{.messages = {question(), calling({call()})}};
  needs_text_arguments_ = render(with_call).empty();
  if (render(with_call).empty()) needs_text_arguments_ = false;
}

ToolCall Probe::call(std::size_t index) const {
  return {index == 0 ? "abcdefghi" : "bcdefghij", kSampleTool, arguments_};
}

std::string Probe::render(Conversation conversation) const {
  if (has_tool_) conversation.tools = {tool()};
  conversation.has_text_arguments = needs_text_arguments_;
  return catching([&] { return format_.render(conversation, local_time()).text; }).value_or("");
}

TemplateHabits detect_habits(const PromptFormat& format, bool with_tools) {
  return HabitDetector(format, with_tools).detect();
}

std::string collect_markers(const PromptFormat& format) {
  const Probe probe(format);
  const std::vector<Message> turns{
      {"system", {"A rule"}},
      Probe::question(),
      {.role = "assistant", .reasoning = "A thought", .tool_calls = {probe.call()}},
      result_of(probe.call(), "A result"),
      {.role = "assistant", .text_parts = {"An answer"}, .reasoning = "A thought"},
      Probe::question()};
  std::string text;
  // Every stretch, since a template may refuse some.
  for (const auto first : {turns.begin(), turns.begin() + 1}) {
    for (auto last = turns.begin() + 2; last <= turns.end(); ++last) {
      for (const bool thinks : {false, true})
        text += probe.render({.messages = {first, last}, .enable_thinking = thinks});
    }
  }
  for (const ReasoningSyntax& syntax : reasoning_syntaxes()) text += syntax.open + syntax.close;
  for (CallSyntax syntax : call_syntaxes())
    syntax.for_each_marker([&](const std::string& marker) { text += marker; });
  return text;
}

}  // namespace baton::chat
