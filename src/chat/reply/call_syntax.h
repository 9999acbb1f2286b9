#pragma once

#include <optional>
#include <span>
#include <string>

namespace baton::chat {

// The name of a syntax that is in no table, and was read off a chat template.
inline constexpr std::string_view kLearned = "learned";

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
    bare,    // as JSON, but with bare keys, and with unescaped strings between two `string_quote`
  };
  enum class Ids {
    any,
    nine_characters,  // Mistral's templates refuse any other
    numbered,         // Kimi writes its own, and reads them again: functions.NAME:NUMBER
  };

  std::string_view name = kLearned;
  Body body = Body::json;
  std::string section_open;
  std::string call_open;
  std::string name_prefix;
  std::string id_open;  // an id may follow the name
  std::string name_close;
  std::string call_close;
  std::string separator;
  std::string section_close;

  bool is_list = false;           // a section holds its objects in square brackets
  std::string name_key = "name";  // if it is empty, the object is {NAME: {...}}
  std::string arguments_key = "arguments";
  bool needs_no_marker = false;  // a reply that begins with an object may be a call

  std::string key_open;
  std::string key_close;
  std::string value_open;
  std::string value_close;
  bool pads_values = false;  // with a newline at each end
  // The ATTRIBUTE before a string, and before any other value.
  std::string string_attribute;
  std::string other_attribute;
  std::string string_quote;
  std::string_view xgrammar_style;  // of the arguments, if xgrammar knows them

  Ids ids = Ids::any;

  // What every call begins with, unless it needs no marker.
  const std::string& opener() const { return section_open.empty() ? call_open : section_open; }

  template <class Visit>
  void for_each_marker(Visit visit) {
    for (std::string* marker :
         {&section_open, &call_open, &id_open, &name_close, &call_close, &separator, &section_close,
          &key_open, &key_close, &value_open, &value_close, &string_quote}) {
      visit(*marker);
    }
  }
};

struct ReasoningSyntax {
  std::string_view name = kLearned;
  std::string open;
  std::string close;
};

// All the markers in one model's replies.
struct ReplySyntax {
  std::optional<ReasoningSyntax> reasoning;
  std::optional<CallSyntax> calls;
  // A few models put their answer between markers too.
  std::string answer_open;
  std::string answer_close;
  // For a model that must be told how to call a tool. Empty if we cannot write one in its syntax.
  std::string example_call;
};

std::span<const CallSyntax> call_syntaxes();
std::span<const ReasoningSyntax> reasoning_syntaxes();
// What we teach a model whose template knows nothing of tools.
const CallSyntax& hermes_calls();
// Harmony's messages have a parser of their own. This is for the grammars.
ReplySyntax harmony_syntax();

}  // namespace baton::chat
