#pragma once

#include "baton/base/json_fields.h"
#include "baton/generation/constraint.h"

namespace baton::api {

// From `response_format`, or from any of the fields that SGLang and vLLM have for the same purpose.
std::optional<generation::Constraint> read_constraint(const JsonFields& body);

}  // namespace baton::api
