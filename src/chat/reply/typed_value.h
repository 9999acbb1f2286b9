#pragma once

#include "reply/parameter_types.h"
#include "reply/python_literal.h"

namespace baton::chat {

// Writes the text of one parameter as JSON, as early as its type is certain. Text that is none of
// the allowed types becomes a string, except that a long value which opens an allowed object or
// array is streamed unchecked.
class TypedValue {
 public:
  explicit TypedValue(JsonTypes allowed = kAnyType) : allowed_(allowed) {}

  void add(std::string_view text, std::string& out);
  // A value that was cut short is left open.
  void finish(bool cut_short, std::string& out);

 private:
  enum class Way { undecided, held, string, json };

  Way choose_way() const;
  std::optional<std::string> as_allowed_json() const;

  JsonTypes allowed_;
  Way way_ = Way::undecided;
  std::string held_;
  PythonLiteral literal_;
};

}  // namespace baton::chat
