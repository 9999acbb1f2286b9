#include "reply/call_reader.h"

#include <algorithm>

#include "baton/base/text.h"

namespace baton::chat {

using Body = CallSyntax::Body;

bool is_tool_name(std::string_view name) {
  const auto is_markup = [](char byte) {
    return is_framing(byte) || std::string_view(" \t\r\n\"<>[]{}").contains(byte);
  };
  return !name.empty() && name.size() <= kMaxNameBytes && std::ranges::none_of(name, is_markup);
}

bool CallReader::read_gap() {
  Scanner& scanner = parsing_.scanner;
  const bool bare_objects = syntax_.body == Body::object && syntax_.call_open.empty();
  const std::string_view call_open = bare_objects ? "{" : std::string_view(syntax_.call_open);
  const auto mark = [&](std::size_t index) {
    return syntax_.punctuation.substr(std::min(index, syntax_.punctuation.size()), 1);
  };
  const auto found = parsing_.next_marker({syntax_.section_open, call_open, syntax_.call_close,
                                           syntax_.section_close, mark(0), mark(1), mark(2)},
                                          space_);
  if (!found) return false;
  if (found->empty()) return leave();
  space_.clear();
  const bool opens = found == syntax_.section_open || found == call_open;
  if (opens && !scanner.is_recording()) scanner.record_from(*found);
  if (found == syntax_.section_open) is_in_section_ = true;
  if (found != call_open) return true;

  if (bare_objects) scanner.unread(call_open);
  if (syntax_.body == Body::object) return begin_body(make_object_body(parsing_));
  name_.clear();
  state_ = &CallReader::read_name;
  return true;
}

bool CallReader::read_name() {
  const std::string_view arguments =
      syntax_.body == Body::json ? "{" : std::string_view(syntax_.key_open);
  const auto found = parsing_.scanner.until({syntax_.name_close, arguments, syntax_.call_close},
                                            name_, kMaxNameBytes);
  if (!found) return false;
  if (found != syntax_.name_close) parsing_.scanner.unread(*found);
  if (found->empty() || !open_call()) return leave();
  return begin_body(syntax_.body == Body::json ? make_json_body(parsing_)
                                               : make_tagged_body(parsing_, name_));
}

bool CallReader::open_call() {
  std::string_view name = name_;
  if (!syntax_.id_open.empty()) name = name.substr(0, name.find(syntax_.id_open));
  name = trimmed(name);
  if (!is_tool_name(name)) return false;

  std::string id;
  if (const auto colon = name.rfind(':');
      syntax_.ids == CallSyntax::Ids::numbered && colon != std::string_view::npos) {
    id = std::exchange(name, name.substr(0, colon));
  }
  if (name.starts_with(syntax_.name_prefix)) name.remove_prefix(syntax_.name_prefix.size());
  // Outside its section, the marker may well be prose about markers.
  if (name.empty() || (!is_in_section_ && !parsing_.plan.tools.contains(name))) return false;
  name_ = std::string(name);
  parsing_.scanner.stop_recording();
  parsing_.parts.open_call(name_, std::move(id), syntax_.ids);
  return true;
}

bool CallReader::begin_body(std::unique_ptr<CallBody> body) {
  body_ = std::move(body);
  state_ = &CallReader::read_body;
  return true;
}

bool CallReader::read_body() {
  if (!body_->has_ended()) return body_->step();
  // An object that never named a tool is still on the tape.
  if (parsing_.scanner.is_recording()) return leave();
  state_ = &CallReader::read_gap;
  return true;
}

bool CallReader::leave() {
  Scanner& scanner = parsing_.scanner;
  // The start of a call that the limit has cut is only markup. Without a marker it may be an
  // answer.
  const bool is_fragment =
      scanner.is_recording() && parsing_.is_at_cut() && !syntax_.needs_no_marker;
  const std::string text = scanner.is_recording() ? scanner.stop_recording() : space_;
  if (!is_fragment) parsing_.parts.add_text(PartKind::content, text, true);
  state_ = nullptr;
  return true;
}

}  // namespace baton::chat
