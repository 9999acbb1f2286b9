#pragma once

#include <string>
#include <string_view>

namespace baton::chat {

// Some templates print values as Python does, and their models have learnt that. This turns such a
// value into JSON as it arrives, and leaves JSON as it is.
class PythonLiteral {
 public:
  void add(std::string_view text, std::string& json);

 private:
  void add_to_string(char byte, std::string& json);

  char quote_ = 0;  // of the string that is open
  bool is_escaped_ = false;
  std::size_t letters_of_none_ = 0;
};

}  // namespace baton::chat
