#pragma once

#include "readers.h"

// A client sends its whole history with every turn. So a part that is refused once would end the
// conversation, unless the user has only just added it and can take it back.
namespace baton::api {

// The code of the error for such a new part.
inline constexpr std::string_view kUnreadablePart = "attachment_not_supported";

// From the type of a content part, in any protocol.
chat::Attachment::Kind attachment_kind(std::string_view type);
// The words in a part or an item of a type that we do not know.
std::string gather_words(Json value);

// Agents also attach what a tool has read, in a user's message after its result.
bool ends_with_users_own_turn(const chat::Conversation& conversation);

// Puts a note in the place of each attachment for which there is a reason, and sets `media_field`.
void leave_out_attachments(
    Input& input, const std::function<std::string_view(const chat::Attachment&)>& reason_for);
// Leaves out those that the model cannot read.
// It refuses one that lies under `newest_field`, which is the user's latest message or empty.
void replace_unreadable_parts(Input& input, Target target, std::string_view newest_field);

}  // namespace baton::api
