#pragma once

#include "baton/jinja/value.h"

#include "arguments.h"

// Python's two ways to fill in a pattern. The pattern and the arguments keep their origins.
namespace baton::jinja {

// `pattern % values`
Value format_with_percent(const Value& pattern, const Value& values);
// `pattern.format(arguments)`
Value format_with_braces(const Value& pattern, const Arguments& arguments);

}  // namespace baton::jinja
