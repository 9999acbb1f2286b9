#include "baton/chat/history.h"

#include <algorithm>

#include "baton/base/budget.h"

#include "mend_calls.h"

namespace baton::chat {
namespace {

// Stands for a message that a template needs and the history lacks.
constexpr std::string_view kNoWords = "...";

bool is_empty(const Message& message) {
  return message.tool_calls.empty() && message.attachments.empty() &&
         std::ranges::all_of(message.text_parts, &std::string_view::empty);
}

// A later instruction stays where it is, as the user's words. At the front it would change the
// beginning of the prompt, and nothing of the last turn would be found in the cache. In a tool loop
// it joins the last result, if a user's turn would make the template drop the loop's thoughts.
void mend_roles(Conversation& conversation, const TemplateHabits& habits) {
  const bool takes_system =
      habits.takes_system &&
      (habits.takes_system_in_tool_loop ||
       (conversation.tools.empty() &&
        std::ranges::count(conversation.messages, "tool", &Message::role) == 0));
  bool is_later = false;
  std::vector<Message> old = std::exchange(conversation.messages, {});
  std::vector<Message>& mended = conversation.messages;
  mended.reserve(old.size());
  for (Message& each : old) {
    is_later = is_later || !is_instructions(each);
    const bool follows_result = !mended.empty() && mended.back().role == "tool";
    if (is_instructions(each) && follows_result && habits.forgets_thoughts_at_a_question &&
        !habits.takes_later_system) {
      conversation.append_text(mended.back(), std::move(each), "\n");
      continue;
    }
    Message& message = mended.emplace_back(std::move(each));
    if (!is_instructions(message)) continue;
    std::string_view role = habits.takes_developer ? message.role : "system";
    if (!takes_system || (is_later && !habits.takes_later_system)) role = "user";
    if (std::exchange(message.role, role) != role) conversation.is_mended = true;
  }
}

// The separator with which `next` must become a part of `last`, if it must.
std::optional<std::string_view> must_join(const Message& last, const Message& next, bool is_opening,
                                          const TemplateHabits& habits) {
  if (last.role == "tool" && next.role == "user" && !habits.takes_user_after_result) return "\n";
  const auto both_are = [&](std::string_view role) {
    return last.role == role && next.role == role;
  };
  const bool joins = (is_opening && !habits.takes_two_systems) ||
                     (both_are("user") && !habits.takes_two_questions) ||
                     (both_are("assistant") && !habits.takes_two_answers);
  return joins ? std::optional("\n\n") : std::nullopt;
}

void mend_turns(Conversation& conversation, const TemplateHabits& habits) {
  std::vector<Message> old = std::exchange(conversation.messages, {});
  std::vector<Message>& mended = conversation.messages;
  mended.reserve(old.size());
  const auto add_question = [&] {
    mended.push_back({"user", {kNoWords}});
    conversation.is_mended = true;
  };
  bool is_opening = true;
  for (Message& message : old) {
    const bool is_continued = conversation.continue_final_message && &message == &old.back();
    if (!habits.takes_empty_messages && is_empty(message) && !is_continued) {
      message.text_parts = {kNoWords};
      conversation.is_mended = true;
    }
    if (is_opening && message.role == "assistant" && !habits.takes_answer_first) add_question();
    is_opening = is_opening && is_instructions(message);
    const auto separator =
        mended.empty() ? std::nullopt : must_join(mended.back(), message, is_opening, habits);
    if (!separator) {
      mended.push_back(std::move(message));
      continue;
    }
    Message& last = mended.back();
    std::ranges::copy(message.tool_calls, std::back_inserter(last.tool_calls));
    if (!last.reasoning) last.reasoning = message.reasoning;
    conversation.append_text(last, std::move(message), *separator);
  }
  if (habits.takes_no_question || std::ranges::count(mended, "user", &Message::role) > 0) return;
  add_question();
  std::rotate(std::ranges::find_if_not(mended, is_instructions), mended.end() - 1, mended.end());
}

}  // namespace

TemplateHabits TemplateHabits::strictest() const {
  TemplateHabits strict = *this;
  strict.takes_two_systems = strict.takes_later_system = strict.takes_developer = false;
  strict.takes_two_questions = strict.takes_two_answers = strict.takes_answer_first = false;
  strict.takes_no_question = strict.takes_empty_messages = false;
  strict.takes_stray_results = strict.takes_unanswered_calls = false;
  return strict;
}

void mend_history(Conversation& conversation, const TemplateHabits& habits,
                  const ControlTokens& control_tokens) {
  Budget::spend(2 * conversation.messages.size());
  conversation.has_text_arguments = habits.needs_text_arguments;
  conversation.hides_tools = !habits.takes_tools;
  mend_calls(conversation, habits);
  write_calls_as_text(conversation, habits, control_tokens);
  mend_roles(conversation, habits);
  mend_turns(conversation, habits);
  for (Message& message : conversation.messages) conversation.join_added_parts(message);
}

}  // namespace baton::chat
