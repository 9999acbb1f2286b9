#pragma once

#include <span>
#include <string>

namespace baton::chat {

// How a family of models writes tool calls. The parser and the grammars both follow it:
//
//   section_open  CALL  separator  CALL  section_close
//   CALL:         call_open  name_prefix NAME  name_close  ARGUMENTS  call_close
//
// A marker is given with the white space that the model writes around it. The parser does without.
struct CallSyntax {
  enum class Body {
    object,  // {"name": NAME, "arguments": {...}} stands for the name and the arguments
    json,
    tagged,  // key_open KEY key_close [ATTRIBUTE value_open] VALUE value_close, for each
  };
  enum class Ids {
    any,
    nine_characters,  // Mistral's templates refuse any other
    numbered,         // Kimi writes its own, and reads them again: functions.NAME:NUMBER
  };

  std::string_view name;
  Body body = Body::json;
  std::string section_open;
  std::string call_open;
  std::string name_prefix;
  std::string id_open;  // an id may follow the name
  std::string name_close;
  std::string call_close;
  std::string separator;
  std::string section_close;
  std::string_view punctuation;  // means nothing between calls

  std::string_view arguments_key = "arguments";
  bool needs_no_marker = false;  // a reply that begins with an object may be a call

  std::string key_open;
  std::string key_close;
  std::string value_open;
  std::string value_close;
  bool pads_values = false;  // with a newline at each end
  std::string_view xgrammar_style;

  Ids ids = Ids::any;
  bool ends_reasoning = false;  // the model may begin a call without closing its reasoning

  template <class Visit>
  void for_each_marker(Visit visit) {
    for (std::string* marker : {&section_open, &call_open, &id_open, &name_close, &call_close,
                                &section_close, &key_open, &key_close, &value_open, &value_close}) {
      visit(*marker);
    }
  }
};

struct ReasoningSyntax {
  std::string_view name;
  std::string open;
  std::string close;
};

std::span<const CallSyntax> call_syntaxes();
std::span<const ReasoningSyntax> reasoning_syntaxes();

// Harmony's messages have a parser of their own. These are for the grammars.
const CallSyntax& harmony_calls();
const ReasoningSyntax& harmony_reasoning();

}  // namespace baton::chat
