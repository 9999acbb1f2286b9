#pragma once

#include <span>
#include <string>
#include <string_view>

#include "baton/jinja/value.h"

#include "arguments.h"

namespace baton::jinja {

// A filter, a test or a method.
struct Builtin {
  std::string_view name;
  // Null for a method that the sandbox refuses, because it would change its object.
  Value (*apply)(const Value& subject, const Arguments& arguments) = nullptr;
};

// Each gives null for an unknown name.
const Builtin* find_filter(std::string_view name);
const Builtin* find_test(std::string_view name);
const Builtin* find_method(const Value& object, std::string_view name);
bool is_dict_method(std::string_view name);
// `what` is "filter" or "test".
std::string unknown_name_message(std::string_view what, std::string_view name);

// The tables behind those, each in the file of its name.
std::span<const Builtin> collection_filters();
std::span<const Builtin> number_filters();
std::span<const Builtin> selection_filters();
std::span<const Builtin> string_filters();
std::span<const Builtin> value_tests();
std::span<const Builtin> string_methods();
// These three are in collection_methods.cpp.
std::span<const Builtin> dict_methods();
std::span<const Builtin> list_methods();
std::span<const Builtin> tuple_methods();

// The filter that `transformers` puts in place of Jinja's: Python's json.dumps.
Value tojson(const Value& subject, const Arguments& arguments);

// Makes a built-in of a function of the subject alone.
template <Value (*Operation)(const Value&)>
Value without_arguments(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return Operation(subject);
}

}  // namespace baton::jinja
