#pragma once

#include <array>
#include <map>
#include <string>

#include "baton/base/error.h"

namespace baton::api {

enum class Protocol { chat, completions, responses, messages };

// Whether engines speak it. In passthrough the others are sent to them as chat completions.
constexpr bool engines_speak(Protocol protocol) {
  return protocol == Protocol::chat || protocol == Protocol::completions;
}

// Where a chat reply has its reasoning. Clients read one or the other.
enum class ReasoningField { both, reasoning, reasoning_content };

inline constexpr std::array<std::string_view, 3> kReasoningFieldNames{"both", "reasoning",
                                                                      "reasoning_content"};

// A tool that the model knows as a plain function.
struct WrappedTool {
  enum class Kind { function, custom, search };

  std::string name;
  std::string group;  // its namespace, if it has one
  Kind kind = Kind::function;
};

// What of a request its reply needs.
struct Echo {
  std::string fields;                                     // JSON members
  std::map<std::string, WrappedTool, std::less<>> tools;  // by the function's name
  bool compacts = false;                                  // see compaction.h
  std::string stored_id;                                  // as in Stored
};

// An error's body, in the protocol's own shape.
std::string write_error(Protocol protocol, Error error);

}  // namespace baton::api
