#pragma once

#include "baton/base/json.h"

namespace baton::api {

// Clients send such values for what they do not ask for.
inline bool is_blank(Json value) {
  return !value.is_set() || value.boolean() == false || value.string() == "" ||
         (value.is_array() && value.items().empty());
}

}  // namespace baton::api
