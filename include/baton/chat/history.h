#pragma once

#include "baton/chat/conversation.h"

// Clients send histories that were made with other models, and that a chat template may refuse or
// garble.
namespace baton::chat {

// What a chat template renders rightly. "Takes" means that it neither raises nor drops a text.
struct TemplateHabits {
  bool takes_system = true;
  bool takes_system_in_tool_loop = true;
  bool takes_two_systems = true;
  bool takes_later_system = true;
  bool takes_system_before_answer = true;    // others write it inside the model's own turn
  bool keeps_later_system_in_place = false;  // others move it to the front
  bool takes_developer = true;
  bool takes_two_questions = true;  // in a row, as is the next
  bool takes_two_answers = true;
  bool takes_answer_first = true;
  bool takes_no_question = true;
  bool takes_empty_messages = true;

  bool takes_tools = true;
  bool shows_tools = true;
  bool writes_calls = true;
  bool writes_results = true;
  bool needs_text_arguments = false;
  bool takes_several_calls = true;
  bool takes_any_call_id = true;
  bool numbers_calls = false;       // an id must be functions.NAME:NUMBER
  bool reads_result_ids = true;     // otherwise only their order ties results to calls
  bool prints_result_names = true;  // which ties them too, unless a tool is called twice
  bool takes_user_after_result = true;
  bool forgets_thoughts_at_a_question = false;
  bool takes_stray_results = true;
  bool takes_unanswered_calls = true;
  bool takes_some_results = true;  // for only some of a turn's calls

  // The same template, if it took only turns in their plainest order.
  TemplateHabits strictest() const;
};

class ControlTokens;

// Changes what the template would not take, and nothing else. Nearly every change depends only on
// the messages up to it, so a turn's prompt still extends the last one's. Text that is not trusted
// has its `control_tokens` broken where it moves into a trusted message.
void mend_history(Conversation& conversation, const TemplateHabits& habits,
                  const ControlTokens& control_tokens);

}  // namespace baton::chat
