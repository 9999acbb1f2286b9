#pragma once

#include "baton/base/json.h"
#include "baton/chat/reply_plan.h"

// In a tagged call 7 and "7" look the same, so the tool's schema has to decide.
namespace baton::chat {

constexpr JsonTypes bit_of(Json::Type type) {
  return 1U << std::to_underlying(type == Json::Type::integer ? Json::Type::real : type);
}

inline constexpr JsonTypes kStringType = bit_of(Json::Type::string);
inline constexpr JsonTypes kAnyType = ~0U;

ParameterTypes read_parameter_types(Json schema);
JsonTypes types_for(const ParameterTypes& declared, std::string_view name);

// Writes the text of one parameter as JSON, as early as its type is certain. Text that is none of
// the allowed types becomes a string.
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
};

}  // namespace baton::chat
