#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include "baton/jinja/value.h"

#include "arguments.h"

namespace baton::jinja {

struct MacroLiteral;

// A value with behaviour: a function, a macro, a namespace or `loop`. Each belongs to one
// rendering.
class Instance {
 public:
  virtual ~Instance() = default;

  virtual std::string_view type_name() const = 0;

  virtual Value attribute(const Value& name) { return Value::missing(name); }

  virtual void assign(const Value& /*name*/, const Value& /*value*/) { refuse_assignment(); }
  [[noreturn]] static void refuse_assignment() {
    throw_invalid("only a namespace has attributes that can be set");
  }

  virtual bool is_callable() const { return true; }
  virtual Value call(const Arguments& arguments) = 0;

  // What printing shows beside the type's name, if anything.
  virtual const Dict* contents() const { return nullptr; }

  // These two tell what a call may read. Of any other callable, nothing is known.
  virtual const MacroLiteral* macro() const { return nullptr; }
  // The name of a global function that reads nothing but its arguments.
  virtual std::string_view pure_name() const { return ""; }
};

template <class Body>
class Function : public Instance {
 public:
  explicit Function(Body body, std::string_view pure_name = "")
      : body_(std::move(body)), pure_name_(pure_name) {}
  std::string_view type_name() const override { return "function"; }
  Value call(const Arguments& arguments) override { return body_(arguments); }
  std::string_view pure_name() const override { return pure_name_; }

 private:
  Body body_;
  std::string_view pure_name_;
};

// `body` takes Arguments and returns a Value. `held_nesting` is that of the values it captures.
template <class Body>
Value make_function(Body body, int held_nesting = 0) {
  return Value(make_in_arena<Function<Body>>(std::move(body)), held_nesting);
}

}  // namespace baton::jinja
