#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include <boost/container/small_vector.hpp>

#include "baton/jinja/value.h"

namespace baton::jinja {

// One parameter of a built-in, and what the caller gave for it.
class Parameter {
 public:
  explicit Parameter(std::string_view name) : name_(name) {}

  bool is_given() const { return value_ != nullptr; }
  // Given, and not None.
  bool is_set() const { return is_given() && !value_->is(Kind::none); }

  // These three throw when nothing was given.
  const Value& value() const;
  const Value& string() const;
  std::int64_t integer() const;

  Value value_or(const Value& fallback) const { return is_given() ? *value_ : fallback; }
  Value value_or_none() const { return value_or(Value::none()); }
  Value string_or(std::string_view fallback) const;
  std::int64_t integer_or(std::int64_t fallback) const { return is_set() ? integer() : fallback; }
  // False when nothing was given.
  bool flag() const;

 private:
  friend struct Arguments;

  std::string_view name_;
  const Value* value_ = nullptr;
};

// The evaluated arguments of a call.
struct Arguments {
  struct Keyword {
    Value name;
    Value value;
  };

  boost::container::small_vector<Value, 2> positional;
  std::vector<Keyword> keywords;

  // Matches the arguments to parameters as Python does, and throws if any is left over.
  //
  //   const auto [separator, limit] = arguments.bind("sep", "maxsplit");
  template <class... Names>
  std::array<Parameter, sizeof...(Names)> bind(Names... names) const {
    std::array<Parameter, sizeof...(Names)> parameters{Parameter(names)...};
    fill(parameters);
    return parameters;
  }

  void expect_none() const { fill({}); }
  Value as_list() const { return Value::list({positional.begin(), positional.end()}); }
  // Null when there is no such keyword argument.
  const Value* keyword(std::string_view name) const;
  // The same call without its first positional arguments.
  Arguments after(std::size_t count) const;

 private:
  void fill(std::span<Parameter> parameters) const;
};

}  // namespace baton::jinja
