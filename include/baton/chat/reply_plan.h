#pragma once

#include <map>
#include <set>
#include <string>

namespace baton::chat {

// A set of JSON's types, as bits.
using JsonTypes = unsigned;
// By the parameter's name.
using ParameterTypes = std::map<std::string, JsonTypes, std::less<>>;

// What must be known of a request to read its output. Unlike a Conversation, it owns its text.
struct ReplyPlan {
  enum class Opening {
    raw,        // there is no markup, as in a completion
    answer,     // the prompt has closed the reasoning, or the model has none
    reasoning,  // the prompt has opened it
    either,     // the model decides
  };

  bool may_reason() const { return opening == Opening::reasoning || opening == Opening::either; }

  // A call to another tool stays text. Not every worker can be given a grammar that prevents it.
  bool allows(std::string_view tool) const { return allowed.empty() || allowed.contains(tool); }

  Opening opening = Opening::raw;
  bool reads_calls = false;
  bool ends_after_a_call = false;
  // A grammar forces a call, and lets the model spell a special token with ordinary ones.
  bool markers_may_be_spelled = false;
  std::map<std::string, ParameterTypes, std::less<>> tools;
  std::set<std::string, std::less<>> allowed;  // empty for all
};

}  // namespace baton::chat
