#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "baton/base/json_fields.h"

// What an OpenAI request's own fields mean for passing it on to an engine.
namespace baton::engines {

struct SpecialFields {
  // Those that are set, change the result, and are not honoured by every engine's OpenAI route.
  std::vector<std::string_view> names;
  std::optional<std::string_view> beyond_tokens_mode;  // the first that only passthrough can carry
};

// Throws a Failure for a field that no client may set, since it would undo what we arrange.
SpecialFields find_special_fields(const JsonFields& body, bool is_chat);

// Gives the JSON that is sent in place of a field's value.
using FieldWriter = std::function<std::string(std::string_view key, Json value)>;
// The body's members, less those that we write for each leg and those that change nothing.
std::string write_client_fields(const JsonFields& body, const FieldWriter& write_value);

// The name under which an engine may cache an attachment that a client has named `uuid`.
std::string scoped_uuid(std::string_view uuid, std::string_view tenant, std::string_view salt);

}  // namespace baton::engines
