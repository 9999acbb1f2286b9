#pragma once

#include <ctime>

#include "baton/jinja/value.h"

#include "arguments.h"

namespace baton::jinja {

// The functions that every template can call, for one rendering.
class Globals {
 public:
  explicit Globals(const std::tm& now) : now_(now) {}
  Globals(const Globals&) = delete;

  // Undefined for any other name.
  Value find(const Value& name);

 private:
  Value make_range(const Arguments& arguments);
  Value make_namespace(const Arguments& arguments);
  Value make_cycler(const Arguments& arguments);
  Value strftime_now(const Arguments& arguments);

  std::tm now_;
  Value rising_indexes_;
  Value falling_indexes_;
  // Namespaces can hold each other in rings and long chains, so values only borrow them from here.
  ArenaVector<Value> namespaces_;
};

}  // namespace baton::jinja
