#pragma once

#include <filesystem>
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

// The objects in the list `key`.
std::vector<JsonFields> objects_in(const JsonFields& parent, std::string_view key);

// Runs `read`, and puts the file's name in front of any failure.
template <class Read>
auto naming_file(const std::filesystem::path& path, Read read) {
  auto result = catching(read);
  if (!result) throw_invalid("{}: {}", path.string(), result.error().message);
  return std::move(*result);
}

}  // namespace baton::tokenizer
