#include "unreadable_parts.h"

#include <algorithm>

#include "baton/base/budget.h"

#include "attachments.h"

namespace baton::api {
namespace {

using chat::Attachment;

constexpr auto kKindNames = std::to_array<std::string_view>({"image", "audio", "video", "file"});

void add_words(Json value, bool is_text, std::string& words) {
  Budget::spend(2);
  if (const auto text = value.string(); text && is_text)
    words.append(words.empty() ? "" : "\n") += *text;
  for (const Json& item : value.items()) add_words(item, is_text, words);
  for (const auto& [key, member] : value.members()) {
    const bool holds_text = key == "text" || key == "content" || key == "title" ||
                            key == "output" || key == "stdout" || key == "stderr";
    // Codex marks a task for another agent so, but only OpenAI's own servers encrypt it.
    const bool is_task = key == "encrypted_content" && value["type"].string() == key;
    add_words(member, holds_text || is_task, words);
  }
}

bool can_be_read(const Attachment& attachment, Target target) {
  const generation::ModelConfig& config = target.model.config();
  if (!target.route.is_open || (attachment.url.empty() && !attachment.chat_part.is_set()))
    return false;
  if (attachment.kind == Attachment::Kind::file) return false;
  return attachment.kind == Attachment::Kind::audio ? config.may_take_audio
                                                    : config.may_take_images;
}

bool may_be_opened(const Attachment& attachment, bool allow_urls) {
  return catching([&] {
           check_location("url", attachment.url, "", allow_urls);
           check_attachments("", attachment.chat_part, "", allow_urls);
         })
      .has_value();
}

std::string_view kind_of(const Attachment& attachment) {
  return kKindNames.at(std::to_underlying(attachment.kind));
}

// On "image input is not supported by this model", Claude Code takes the image out of its history.
[[noreturn]] void refuse_new(const Attachment& attachment) {
  throw Failure({ErrorKind::invalid,
                 fmt::format("'{}' cannot be read: {} input is not supported by this model",
                             attachment.field, kind_of(attachment)),
                 attachment.field, std::string(kUnreadablePart)});
}

}  // namespace

Attachment::Kind attachment_kind(std::string_view type) {
  const auto* const name =
      std::ranges::find_if(kKindNames, [&](std::string_view each) { return type.contains(each); });
  return name == kKindNames.end() ? Attachment::Kind::file
                                  : static_cast<Attachment::Kind>(name - kKindNames.begin());
}

std::string gather_words(Json value) {
  std::string words;
  add_words(value, false, words);
  return words;
}

bool ends_with_users_own_turn(const chat::Conversation& conversation) {
  std::string_view last;
  std::string_view before_last;
  for (const chat::Message& message : conversation.messages) {
    if (!chat::is_instructions(message)) before_last = std::exchange(last, message.role);
  }
  return last == "user" && before_last != "tool";
}

void leave_out_attachments(Input& input,
                           const std::function<std::string_view(const Attachment&)>& reason_for) {
  chat::Conversation& conversation = *input.conversation;
  input.media_field.clear();
  for (chat::Message& message : conversation.messages) {
    std::erase_if(message.attachments, [&](const Attachment& attachment) {
      const std::string_view reason = reason_for(attachment);
      if (reason.empty()) return false;
      message.text_parts[attachment.part] = conversation.keep(
          fmt::format("[The attached {} was left out, because {}.]", kind_of(attachment), reason));
      return conversation.is_mended = true;
    });
    if (input.media_field.empty() && !message.attachments.empty())
      input.media_field = message.attachments[0].field;
  }
}

void replace_unreadable_parts(Input& input, Target target, std::string_view newest_field) {
  input.newest_field = fmt::format("{}.", newest_field);
  leave_out_attachments(input, [&](const Attachment& attachment) -> std::string_view {
    // Only an engine knows how much of a full context they take.
    if (input.echo.compacts) return "the context is full";
    const bool is_new = attachment.field.starts_with(input.newest_field);
    const bool is_readable = can_be_read(attachment, target);
    if (is_new && !is_readable) refuse_new(attachment);
    // A new one that a worker must not open is refused where it would be sent on.
    if (is_new || (is_readable && may_be_opened(attachment, target.route.fetches_urls))) return "";
    return "this model cannot read it";
  });
}

}  // namespace baton::api
