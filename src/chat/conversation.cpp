#include "baton/chat/conversation.h"

#include <algorithm>

#include "baton/base/budget.h"

namespace baton::chat {

std::string_view Conversation::keep(std::string text) {
  Budget::charge_copy(text.size());
  if (!texts) texts = std::make_shared<std::forward_list<std::string>>();
  return texts->emplace_front(std::move(text));
}

// The parts are joined later and once, so that a long run of messages costs no more than its text.
void Conversation::append_text(Message& message, Message other, std::string_view separator) {
  is_mended = true;
  if (!std::exchange(message.has_added_parts, true) && message.attachments.empty()) {
    const std::string_view own =
        message.text_parts.size() == 1 ? message.text_parts[0] : keep(message.joined_text("\n"));
    message.text_parts.assign(own.empty() ? 0 : 1, own);
  }
  if (other.attachments.empty() && (other.text_parts.size() != 1 || other.text_parts[0].empty())) {
    const std::string text = other.joined_text(other.has_added_parts ? "" : "\n");
    if (text.empty()) return;
    other.text_parts = {keep(text)};
  }
  if (!message.text_parts.empty()) message.text_parts.push_back(separator);
  for (Attachment& attachment : other.attachments) {
    attachment.part += message.text_parts.size();
    message.attachments.push_back(std::move(attachment));
  }
  std::ranges::copy(other.text_parts, std::back_inserter(message.text_parts));
}

void Conversation::join_added_parts(Message& message) {
  if (std::exchange(message.has_added_parts, false) && message.attachments.empty())
    message.text_parts = {keep(message.joined_text(""))};
}

}  // namespace baton::chat
