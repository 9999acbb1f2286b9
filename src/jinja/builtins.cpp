#include "builtins.h"

#include "baton/base/text.h"

namespace baton::jinja {
namespace {

const Builtin* find_in(std::span<const Builtin> table, std::string_view name) {
  for (const Builtin& builtin : table) {
    // Every `message.role` comes through here, so most entries are ruled out by one character.
    if (name.starts_with(builtin.name[0]) && builtin.name == name) return &builtin;
  }
  return nullptr;
}

}  // namespace

const Builtin* find_filter(std::string_view name) {
  for (const auto table :
       {string_filters(), collection_filters(), selection_filters(), number_filters()}) {
    if (const Builtin* filter = find_in(table, name)) return filter;
  }
  return nullptr;
}

const Builtin* find_test(std::string_view name) {
  return find_in(value_tests(), name);
}

std::string unknown_name_message(std::string_view what, std::string_view name) {
  return fmt::format("there is no {} named '{}'", what, excerpt(name));
}

bool is_dict_method(std::string_view name) {
  return find_in(dict_methods(), name) != nullptr;
}

const Builtin* find_method(const Value& object, std::string_view name) {
  switch (object.kind()) {
    case Kind::string:
      return find_in(string_methods(), name);
    case Kind::dict:
      return find_in(dict_methods(), name);
    case Kind::list:
      return find_in(list_methods(), name);
    case Kind::tuple:
      return find_in(tuple_methods(), name);
    default:
      return nullptr;
  }
}

}  // namespace baton::jinja
