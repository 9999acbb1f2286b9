#pragma once

#include <cstdint>

#include "baton/jinja/value.h"

#include "syntax.h"

namespace baton::jinja {

// The variables of one rendering. Scopes open and close like a stack, and a lookup goes from the
// newest through its parents, which for a macro are those of the place that defined it.
class Scopes {
 public:
  struct Id {
    std::size_t index = 0;
    std::uint64_t serial = 0;  // tells a scope from a later one with the same index
  };

  // Keeps a scope open while it lives.
  class Guard {
   public:
    explicit Guard(Scopes& scopes) : Guard(scopes, scopes.current()) {}
    // Throws if the parent has been closed.
    Guard(Scopes& scopes, Id parent);
    Guard(const Guard&) = delete;
    ~Guard();

   private:
    Scopes& scopes_;
  };

  // The outermost scope has a value for every symbol.
  explicit Scopes(ArenaVector<Value> outermost);

  Id current() const { return {scopes_.size() - 1, scopes_.back().serial}; }

  const Value& get(Symbol symbol) const {
    for (const Scope* scope = &scopes_.back(); scope != scopes_.data();
         scope = &scopes_[scope->parent]) {
      for (std::size_t at = scope->begin; at < scope->end; ++at) {
        if (bindings_[at].symbol == symbol) return bindings_[at].value;
      }
    }
    return outermost_[symbol];
  }

  // Sets the variable in the current scope.
  void set(Symbol symbol, Value value);

 private:
  struct Binding {
    Symbol symbol = 0;
    Value value;
  };

  // Its bindings are [begin, end).
  struct Scope {
    std::size_t begin = 0;
    std::size_t end = 0;
    std::size_t parent = 0;
    std::uint64_t serial = 0;
  };

  ArenaVector<Value> outermost_;
  ArenaVector<Scope> scopes_;
  ArenaVector<Binding> bindings_;
  std::uint64_t opened_ = 0;
};

}  // namespace baton::jinja
