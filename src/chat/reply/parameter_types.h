#pragma once

#include <string_view>
#include <utility>

#include "baton/base/json.h"
#include "baton/chat/reply_plan.h"

// In a tagged call 7 and "7" look the same, so the tool's schema has to decide.
namespace baton::chat {

constexpr JsonTypes bit_of(Json::Type type) {
  return 1U << std::to_underlying(type == Json::Type::integer ? Json::Type::real : type);
}
inline constexpr JsonTypes kStringType = bit_of(Json::Type::string);
inline constexpr JsonTypes kAnyType = ~0U;

// It reads each definition once, however the references loop.
ParameterTypes read_parameter_types(Json schema);
JsonTypes types_for(const ParameterTypes& declared, std::string_view name);

}  // namespace baton::chat
