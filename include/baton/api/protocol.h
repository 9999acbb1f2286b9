#pragma once

#include <array>
#include <map>
#include <string>

#include "baton/base/json_fields.h"
#include "baton/chat/model.h"

// The client protocols. A request in one of the last two is translated into a chat completion's, so
// that there is one way to read a request, and passthrough serves them too.
namespace baton::api {

enum class Protocol { chat, completions, responses, messages };

constexpr bool is_translated(Protocol protocol) {
  return protocol == Protocol::responses || protocol == Protocol::messages;
}

// Where a chat reply has its reasoning. Clients read one or the other.
enum class ReasoningField { both, reasoning, reasoning_content };

inline constexpr std::array<std::string_view, 3> kReasoningFieldNames{"both", "reasoning",
                                                                      "reasoning_content"};

// A tool of the Responses API that the model knows as a plain function.
struct WrappedTool {
  enum class Kind { function, custom, search };

  std::string name;
  std::string group;  // its namespace, if it has one
  Kind kind = Kind::function;
};

// What of a translated request its reply needs.
struct Echo {
  bool hides_reasoning = false;
  std::string fields;                                     // JSON members
  std::map<std::string, WrappedTool, std::less<>> tools;  // by the function's name
};

struct Translation {
  std::string chat_body;
  Echo echo;
};

// These throw a Failure that names the field.
Translation translate_responses(const JsonFields& body, const chat::Model& model);
// For `count_tokens`, which has no limit on the output.
enum class OutputLimit { required, optional };
Translation translate_messages(const JsonFields& body, const chat::Model& model, OutputLimit limit);

// An error's body, in the protocol's own shape and with its names for fields.
std::string write_error(Protocol protocol, const Error& error);

}  // namespace baton::api
