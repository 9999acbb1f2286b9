#pragma once

#include "reply/call_bodies.h"

namespace baton::chat {

// Reads the calls that follow each other from an opening marker on. If no call comes of a marker,
// it and what followed it become content.
class CallReader {
 public:
  // With `only_declared`, a name that is none of the request's tools makes no call.
  CallReader(Parsing& parsing, bool only_declared)
      : parsing_(parsing), syntax_(parsing.markup.calls), only_declared_(only_declared) {}

  // As ReplyParser::step.
  bool step() { return (this->*state_)(); }
  // What comes next is content.
  bool has_left() const { return state_ == nullptr; }

 private:
  bool read_gap();
  bool read_name();
  bool read_body();
  bool begin_body(std::unique_ptr<CallBody> body);
  bool open_call();
  bool leave();

  Parsing& parsing_;
  const CallSyntax& syntax_;
  bool only_declared_;
  bool (CallReader::*state_)() = &CallReader::read_gap;
  bool is_in_section_ = syntax_.section_open.empty();
  bool is_in_call_ = false;  // between its markers
  std::string space_;
  std::string name_;
  std::unique_ptr<CallBody> body_;
};

// Whether that could be the name of a tool, as opposed to prose after a stray marker.
bool is_tool_name(std::string_view name);
// Models quote a name where their format does not.
std::string_view unquoted(std::string_view name);
// They also put a namespace such as `functions.` before a declared tool's name.
std::string_view declared_name(std::string_view name, const ReplyPlan& plan);

}  // namespace baton::chat
