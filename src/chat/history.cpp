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

// Mends a list in place, since most of its messages stay where they are.
class Kept {
 public:
  explicit Kept(std::vector<Message>& messages) : messages_(messages) {}

  Message* last() { return count_ == 0 ? nullptr : &messages_[count_ - 1]; }
  // The list's own messages, in their order.
  Message& add(Message& message) {
    Message& place = messages_[count_++];
    if (&place != &message) place = std::move(message);
    return place;
  }
  void drop_the_rest() { messages_.resize(count_); }

 private:
  std::vector<Message>& messages_;
  std::size_t count_ = 0;
};

// A later instruction stays where it is, as the user's words. At the front it would change the
// beginning of the prompt, and nothing of the last turn would be found in the cache. In a tool loop
// it joins the last result, if a user's turn would make the template drop the loop's thoughts.
void mend_roles(Conversation& conversation, const TemplateHabits& habits) {
  const bool takes_system =
      habits.takes_system &&
      (habits.takes_system_in_tool_loop ||
       (conversation.tools.empty() &&
        std::ranges::count(conversation.messages, "tool", &Message::role) == 0));
  const auto role_of = [&](const Message& message) -> std::string_view {
    return is_instructions(message) && !habits.takes_developer ? "system" : message.role;
  };
  bool is_later = false;
  bool follows_developer = false;
  Kept mended(conversation.messages);
  const Message* const end = std::to_address(conversation.messages.end());
  const Message* next_turn = conversation.messages.data();
  for (Message& each : conversation.messages) {
    if (!is_instructions(each)) {
      is_later = true;
      mended.add(each);
      continue;
    }
    std::string_view role = role_of(each);
    next_turn = std::find_if(std::max<const Message*>(next_turn, &each), end,
                             [&](const Message& later) { return role_of(later) != "system"; });
    const bool is_answered =
        role == "system" && (next_turn == end || next_turn->role == "assistant");
    // To a template that takes it, a developer's message is a turn like a user's.
    const bool follows_turn = is_later || follows_developer;
    follows_developer = follows_developer || role == "developer";
    const bool is_refused_there =
        (is_later && !habits.takes_later_system) ||
        (follows_turn && is_answered && !habits.takes_system_before_answer);
    if (is_refused_there && mended.last()->role == "tool" &&
        habits.forgets_thoughts_at_a_question) {
      conversation.append_text(*mended.last(), std::move(each), "\n");
      continue;
    }
    Message& message = mended.add(each);
    if (!takes_system || is_refused_there) role = "user";
    if (std::exchange(message.role, role) != role) conversation.is_mended = true;
  }
  mended.drop_the_rest();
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

void add_missing_question(Conversation& conversation, const TemplateHabits& habits) {
  std::vector<Message>& messages = conversation.messages;
  const auto first = std::ranges::find_if_not(messages, is_instructions);
  const bool begins_with_answer = first != messages.end() && first->role == "assistant";
  if ((habits.takes_answer_first || !begins_with_answer) &&
      (habits.takes_no_question || std::ranges::count(messages, "user", &Message::role) > 0))
    return;
  messages.insert(first, {"user", {kNoWords}});
  conversation.is_mended = true;
}

void mend_turns(Conversation& conversation, const TemplateHabits& habits) {
  Kept mended(conversation.messages);
  bool is_opening = true;
  for (Message& message : conversation.messages) {
    const bool is_continued =
        conversation.continue_final_message && &message == &conversation.messages.back();
    if (!habits.takes_empty_messages && is_empty(message) && !is_continued) {
      message.text_parts = {kNoWords};
      conversation.is_mended = true;
    }
    is_opening = is_opening && is_instructions(message);
    Message* const last = mended.last();
    const auto separator =
        last == nullptr ? std::nullopt : must_join(*last, message, is_opening, habits);
    if (!separator) {
      mended.add(message);
      continue;
    }
    std::ranges::copy(message.tool_calls, std::back_inserter(last->tool_calls));
    if (!last->reasoning) last->reasoning = message.reasoning;
    conversation.append_text(*last, std::move(message), *separator);
  }
  mended.drop_the_rest();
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
  add_missing_question(conversation, habits);
  for (Message& message : conversation.messages) conversation.join_added_parts(message);
}

}  // namespace baton::chat
