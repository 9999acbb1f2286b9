#include "reply/call_reader.h"

#include <algorithm>

#include "baton/base/text.h"

namespace baton::chat {
namespace {

using Body = CallSyntax::Body;

}  // namespace

bool is_tool_name(std::string_view name) {
  const auto is_markup = [](char byte) {
    return is_framing(byte) || std::string_view(" \t\r\n\"<>[]{}").contains(byte);
  };
  return !name.empty() && name.size() <= kMaxNameBytes && std::ranges::none_of(name, is_markup);
}

std::string_view unquoted(std::string_view name) {
  name = trimmed(name);
  const bool is_quoted = name.size() > 2 && name.front() == name.back() &&
                         std::string_view("\"'").contains(name.front());
  return is_quoted ? name.substr(1, name.size() - 2) : name;
}

std::string_view declared_name(std::string_view name, const ReplyPlan& plan) {
  const std::string_view last = name.substr(name.find_last_of(".:") + 1);
  return !plan.tools.contains(name) && plan.tools.contains(last) ? last : name;
}

bool CallReader::read_gap() {
  Scanner& scanner = parsing_.scanner;
  // One pair of markers may hold several objects, in a list or not, and a brace too many.
  const bool takes_objects =
      syntax_.body == Body::object && (is_in_call_ || syntax_.call_open.empty());
  const auto among_objects = [&](std::string_view mark) { return takes_objects ? mark : ""; };
  const auto found = parsing_.next_marker(
      {syntax_.section_open, syntax_.call_open, syntax_.call_close, syntax_.section_close,
       syntax_.separator, among_objects("{"), among_objects("}"), among_objects("["),
       among_objects("]"), among_objects(","), among_objects(";")},
      space_);
  if (!found) return false;
  if (found->empty()) return leave();
  space_.clear();
  const bool opens = found == syntax_.section_open || found == syntax_.call_open || found == "{";
  if (opens && !scanner.is_recording()) scanner.record_from(*found);
  if (found == syntax_.section_open) is_in_section_ = true;
  if (found == syntax_.call_open || found == syntax_.call_close)
    is_in_call_ = found == syntax_.call_open;

  if (found == "{") {
    scanner.unread(*found);
    return begin_body(make_object_body(parsing_, only_declared_ || syntax_.needs_no_marker));
  }
  if (found != syntax_.call_open || syntax_.body == Body::object) return true;
  name_.clear();
  state_ = &CallReader::read_name;
  return true;
}

bool CallReader::read_name() {
  const std::string_view arguments =
      syntax_.body == Body::tagged ? std::string_view(syntax_.key_open) : "{";
  // An opener ends it too, so that a mention does not swallow the call that follows.
  const auto found = parsing_.scanner.until(
      {syntax_.name_close, arguments, syntax_.call_close, syntax_.opener()}, name_, kMaxNameBytes);
  if (!found) return false;
  if (found != syntax_.name_close) parsing_.scanner.unread(*found);
  if (found->empty() || found == syntax_.opener() || !open_call()) return leave();
  if (syntax_.body == Body::tagged) return begin_body(make_tagged_body(parsing_, name_));
  return begin_body(syntax_.body == Body::json ? make_json_body(parsing_)
                                               : make_bare_body(parsing_));
}

bool CallReader::open_call() {
  std::string_view name = name_;
  if (!syntax_.id_open.empty()) name = name.substr(0, name.find(syntax_.id_open));
  name = unquoted(name);
  if (!is_tool_name(name)) return false;

  std::string id;
  if (const auto colon = name.rfind(':');
      syntax_.ids == CallSyntax::Ids::numbered && colon != std::string_view::npos) {
    id = std::exchange(name, name.substr(0, colon));
  }
  if (name.starts_with(syntax_.name_prefix)) name.remove_prefix(syntax_.name_prefix.size());
  name = declared_name(name, parsing_.plan);
  // Outside its section, the marker may well be prose about markers.
  const bool may_be_prose = only_declared_ || !is_in_section_;
  if (name.empty() || (may_be_prose && !parsing_.plan.tools.contains(name))) return false;
  if (!parsing_.plan.allows(name)) return false;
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
  // An object that never named a tool is still being recorded.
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
