#include "baton/api/forwarding.h"

#include <algorithm>
#include <set>
#include <span>

#include "baton/base/budget.h"
#include "baton/base/json_fields.h"
#include "baton/base/json_writer.h"
#include "baton/base/text.h"
#include "baton/chat/conversation.h"

#include "attachments.h"

namespace baton::api {
namespace {

// Of a key that comes twice we read the first, and an engine would read the last.
std::vector<Json::Member> first_members(Json object) {
  std::vector<Json::Member> members = object.members();
  Budget::spend(8 * members.size());
  std::set<std::string_view> seen;
  std::erase_if(members, [&](const Json::Member& each) { return !seen.insert(each.first).second; });
  return members;
}

class ForwardWriter {
 public:
  ForwardWriter(std::string& out, const ForwardingRules& rules) : json_(out), rules_(rules) {}

  void write_messages(Json messages) {
    json_.begin_array();
    for (std::size_t index = 0; const Json& message : messages.items())
      write_message(message, fmt::format("messages[{}]", index++));
    json_.end_array();
  }

  void write_template_arguments(Json arguments) {
    json_.begin_object();
    for (const auto& [key, value] : first_members(arguments)) {
      // An engine may take these in place of the messages that we have checked, or of its template.
      if (key == "messages" || key == "conversation" || key == "chat_template") continue;
      json_.key(key);
      chat::is_untrusted_argument(key) ? write_untrusted(value) : write_as_it_is(value);
    }
    json_.end_object();
  }

  void write_untrusted(Json value) {
    Budget::spend(4);
    if (const auto text = value.string()) {
      json_.value(disarm(*text));
    } else if (value.is_array()) {
      json_.begin_array();
      for (const Json& item : value.items()) write_untrusted(item);
      json_.end_array();
    } else if (value.is_object()) {
      json_.begin_object();
      for (const auto& [key, member] : value.members()) {
        json_.key(disarm(key));
        key == "arguments" ? write_arguments(member) : write_untrusted(member);
      }
      json_.end_object();
    } else {
      write_as_it_is(value);
    }
  }

 private:
  void write_as_it_is(Json value) { json_.raw(value.text()); }

  std::string disarm(std::string_view text) {
    const std::vector<std::size_t> breaks = rules_.control_tokens.find_breaks(text);
    has_found_any_ = has_found_any_ || !breaks.empty();
    return chat::ControlTokens::with_breaks(text, breaks);
  }

  // A call's arguments are JSON in a string, where an escape can hide a token. Engines parse them
  // once, so only once are they parsed here.
  void write_arguments(Json arguments) {
    if (!arguments.string() || is_in_arguments_) return write_untrusted(arguments);
    JsonParser parser;
    std::string rewritten;
    ForwardWriter inner(rewritten, rules_);
    inner.is_in_arguments_ = true;
    inner.write_untrusted(parser.parse(*arguments.string()).value_or(Json()));
    json_.value(inner.has_found_any_ ? rewritten : disarm(*arguments.string()));
  }

  void write_message(Json message, const std::string& path) {
    JsonFields(message, path).required_string("role");
    const bool is_trusted = chat::is_trusted_role(*message["role"].string());
    json_.begin_object();
    for (const auto& [key, value] : first_members(message)) {
      json_.key(disarm(key));
      if (key.starts_with("reasoning") || key == "refusal") {
        is_trusted ? write_as_it_is(value) : write_untrusted(value);
        continue;
      }
      if (key == "content") {
        write_content(value, is_trusted, path + ".content");
        continue;
      }
      if (names_an_attachment(key)) check_attachments(key, value, path, rules_.allow_media_urls);
      write_untrusted(value);
    }
    json_.end_object();
  }

  void write_content(Json content, bool is_trusted, const std::string& path) {
    if (!content.is_array()) return write_part(content, is_trusted, path, {});
    const std::vector<Json> parts = content.items();
    std::vector<std::vector<std::size_t>> breaks(parts.size());
    if (!is_trusted && parts.size() > 1) find_breaks_across(parts, breaks);
    json_.begin_array();
    for (std::size_t index = 0; index < parts.size(); ++index)
      write_part(parts[index], is_trusted, fmt::format("{}[{}]", path, index), breaks[index]);
    json_.end_array();
  }

  static std::string_view text_of(Json part) {
    return (part.is_object() ? part["text"] : part).string().value_or("");
  }

  // Templates join a message's parts, some with nothing between them and some after trimming them.
  void find_breaks_across(std::span<const Json> parts,
                          std::vector<std::vector<std::size_t>>& breaks) const {
    std::string joined;
    for (const Json& part : parts) joined += trimmed(text_of(part));
    const std::vector<std::size_t> all = rules_.control_tokens.find_breaks(joined);
    auto next = all.begin();
    for (std::size_t index = 0, begin = 0; index < parts.size(); ++index) {
      const std::string_view text = text_of(parts[index]);
      const std::string_view core = trimmed(text);
      for (; next != all.end() && *next <= begin + core.size(); ++next)
        breaks[index].push_back(core.data() - text.data() + *next - begin);
      begin += core.size();
    }
  }

  void write_text(Json part, bool is_trusted, std::span<const std::size_t> breaks) {
    const std::string_view text = text_of(part);
    is_trusted ? json_.value(text)
               : json_.value(disarm(chat::ControlTokens::with_breaks(text, breaks)));
  }

  void write_part(Json part, bool is_trusted, const std::string& path,
                  std::span<const std::size_t> breaks) {
    Budget::spend(12);
    Budget::take_memory(sizeof(std::vector<std::size_t>));
    if (part.string()) return write_text(part, is_trusted, breaks);
    check_attachments("", part, path, rules_.allow_media_urls);
    if (!part.is_object()) return write_untrusted(part);
    json_.begin_object();
    for (const auto& [key, value] : first_members(part)) {
      if (key == "content_hash") continue;
      if (key == "uuid" && value.is_set()) {
        json_.field(key, rules_.scope_uuid(value.text()));
      } else if (key == "text" && value.string()) {
        json_.key(key);
        write_text(part, is_trusted, breaks);
      } else {
        json_.key(disarm(key));
        write_part_member(key, value, is_trusted && (key == "thinking" || key == "refusal"));
      }
    }
    json_.end_object();
  }

  void write_part_member(std::string_view key, Json value, bool is_trusted) {
    if (!value.is_object() || !names_an_attachment(key))
      return is_trusted ? write_as_it_is(value) : write_untrusted(value);
    json_.begin_object();
    for (const auto& [name, member] : value.members()) {
      // SGLang may take the client's word for an image's hash, and find another's image by it.
      if (name == "content_hash" || name == "uuid") continue;
      json_.key(disarm(name));
      write_untrusted(member);
    }
    json_.end_object();
  }

  JsonWriter json_;
  const ForwardingRules& rules_;
  bool has_found_any_ = false;
  bool is_in_arguments_ = false;
};

}  // namespace

std::string write_forwarded_field(std::string_view key, Json value, const ForwardingRules& rules) {
  std::string text;
  ForwardWriter writer(text, rules);
  if (key == "messages") {
    if (!value.is_array())
      throw Failure({ErrorKind::invalid, "'messages' must be a list", "messages"});
    writer.write_messages(value);
  } else if (key == "chat_template_kwargs" && value.is_object()) {
    writer.write_template_arguments(value);
  } else if (chat::is_untrusted_argument(key) || key == "tool_choice" || key == "response_format") {
    writer.write_untrusted(value);
  } else {
    if (key.ends_with("_kwargs"))
      check_attachments(key, value, excerpt(key), rules.allow_media_urls);
    return value.text();
  }
  return text;
}

}  // namespace baton::api
