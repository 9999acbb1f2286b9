#pragma once

#include <functional>
#include <string_view>

#include "baton/base/json_fields.h"

namespace baton::tokenizer {

// Visits the component `key` of a tokenizer.json, if it is set, with its `type`. A Sequence, whose
// members are under `list_key`, is flattened.
void for_each_component(const JsonFields& file, std::string_view key, std::string_view list_key,
                        const std::function<void(std::string_view, const JsonFields&)>& visit);

// Throws, naming the component's place in the file and the value of its field `key`.
[[noreturn]] void refuse(const JsonFields& component, std::string_view key = "type");

}  // namespace baton::tokenizer
