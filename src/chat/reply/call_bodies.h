#pragma once

#include "reply/parser.h"

namespace baton::chat {

// Of a tool or a parameter. Text that runs on for longer is not a name.
inline constexpr std::size_t kMaxNameBytes = 256;

// Reads one call's arguments, passes them on as JSON while they come, and closes the call.
class CallBody {
 public:
  virtual ~CallBody() = default;

  // As ReplyParser::step.
  virtual bool step() = 0;
  bool has_ended() const { return ended_; }

 protected:
  bool end() { return ended_ = true; }

 private:
  bool ended_ = false;
};

// For each of CallSyntax::Body. The first opens the call, and the others begin with it open.
std::unique_ptr<CallBody> make_object_body(Parsing& parsing, bool only_declared);
std::unique_ptr<CallBody> make_bare_body(Parsing& parsing);
std::unique_ptr<CallBody> make_json_body(Parsing& parsing);
std::unique_ptr<CallBody> make_tagged_body(Parsing& parsing, std::string_view tool);

}  // namespace baton::chat
