#include "reply/python_literal.h"

#include <utility>

namespace baton::chat {

void PythonLiteral::add(std::string_view text, std::string& json) {
  constexpr std::string_view kNone = "None";
  constexpr std::string_view kNull = "null";
  for (const char byte : text) {
    if (quote_ != 0) {
      add_to_string(byte, json);
    } else if (byte == kNone[letters_of_none_]) {
      json += kNull[letters_of_none_];
      letters_of_none_ = (letters_of_none_ + 1) % kNone.size();
    } else {
      letters_of_none_ = 0;
      if (byte == '\'' || byte == '"') quote_ = byte;
      json += quote_ != 0 ? '"' : byte == 'T' ? 't' : byte == 'F' ? 'f' : byte;
    }
  }
}

void PythonLiteral::add_to_string(char byte, std::string& json) {
  if (std::exchange(is_escaped_, false)) {
    json += byte == '\'' ? "'" : byte == 'x' ? R"(\u00)" : std::string{'\\', byte};
  } else if (byte == '\\') {
    is_escaped_ = true;
  } else if (byte == quote_) {
    quote_ = 0;
    json += '"';
  } else {
    json += byte == '"' ? R"(\")" : std::string{byte};
  }
}

}  // namespace baton::chat
