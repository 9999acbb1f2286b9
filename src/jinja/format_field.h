#pragma once

#include <cstdint>
#include <optional>

#include "baton/jinja/value.h"

namespace baton::jinja {

// How to write one value, in the terms of Python's format(). Zero means "not given".
struct FieldFormat {
  Value fill = Value::string(" ");
  char align = 0;             // one of < > ^, or = to fill between the sign and the digits
  char sign = 0;              // what stands before a positive number
  bool is_alternate = false;  // shows an integer's base, and always a float's point
  std::int64_t width = 0;
  char grouping = 0;                      // what stands between thousands
  std::optional<std::int64_t> precision;  // of an integer: its least number of digits
  char type = 0;                          // one of s d b o x X e E f F g G %
};

Value format_field(const Value& value, const FieldFormat& format);

}  // namespace baton::jinja
