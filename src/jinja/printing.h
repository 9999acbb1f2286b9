#pragma once

#include <string>

#include "baton/jinja/value.h"

// Values as Python prints them. Quotes, brackets and numbers are never users' text.
namespace baton::jinja {

// Appends Python's str().
void print(Text& out, const Value& value);

Value to_string(const Value& value);
Value to_repr(const Value& value);

// The shortest digits that give the number back: 20.0, 1e-05, 1e+16.
std::string real_to_string(double number);
// Adds ".0" to digits that would otherwise read as an integer.
std::string with_fraction(std::string digits);

}  // namespace baton::jinja
