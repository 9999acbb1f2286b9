#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "baton/jinja/value.h"

#include "arguments.h"
#include "containers.h"

namespace baton::jinja {

// One run of a `for` statement: where it is, and what its variable `loop` answers.
class Loop {
 public:
  // The statement's `if`. It is asked as late as possible, since the body may change its answer.
  using Condition = std::function<bool(const Value& item)>;
  // What calling `loop` does in a recursive loop.
  using Recursion = std::function<Value(const Value& iterable)>;

  // `condition` and `recursion` may be empty. The outermost run has depth 0.
  Loop(const Value& iterable, std::int64_t depth, Condition condition, Recursion recursion);
  Loop(const Loop&) = delete;
  ~Loop();

  // Moves to the next item and returns it. Nothing at the end.
  std::optional<Value> advance();
  // Only for a loop with no condition.
  void skip(std::size_t items) { visited_ += items; }
  // The variable `loop`. Using it after the loop has ended is an error.
  Value variable();

 private:
  class Handle;

  // Null past the end.
  const Value* item_at(std::size_t index);
  std::int64_t length();
  Value attribute(const Value& name);
  Value cycle(const Arguments& arguments) const;
  Value changed(const Arguments& arguments);

  Value candidates_;
  std::int64_t depth_;
  Condition condition_;
  Recursion recursion_;
  std::size_t examined_ = 0;
  List accepted_;
  std::size_t visited_ = 0;  // including the current item
  Value last_seen_;          // by `changed`
  std::shared_ptr<Handle> handle_;
};

}  // namespace baton::jinja
