#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include "baton/jinja/value.h"

#include "arguments.h"

namespace baton::jinja {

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
};

template <class Body>
class Function : public Instance {
 public:
  explicit Function(Body body) : body_(std::move(body)) {}
  std::string_view type_name() const override { return "function"; }
  Value call(const Arguments& arguments) override { return body_(arguments); }

 private:
  Body body_;
};

// `body` takes Arguments and returns a Value. `held_nesting` is that of the values it captures.
template <class Body>
Value make_function(Body body, int held_nesting = 0) {
  return Value(std::make_shared<Function<Body>>(std::move(body)), held_nesting);
}

}  // namespace baton::jinja
