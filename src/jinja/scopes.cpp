#include "scopes.h"

namespace baton::jinja {

Scopes::Scopes(ArenaVector<Value> outermost) : outermost_(std::move(outermost)) {
  constexpr std::size_t kUsualMost = 12;
  scopes_.reserve(kUsualMost);
  bindings_.reserve(kUsualMost);
  scopes_.emplace_back();
}

Scopes::Guard::Guard(Scopes& scopes, Id parent) : scopes_(scopes) {
  ArenaVector<Scope>& open = scopes.scopes_;
  if (parent.index >= open.size() || open[parent.index].serial != parent.serial) {
    throw_invalid("a macro is called after the end of the block that defined it");
  }
  open.push_back({open.back().end, open.back().end, parent.index, ++scopes.opened_});
}

Scopes::Guard::~Guard() {
  while (scopes_.bindings_.size() > scopes_.scopes_.back().begin) scopes_.bindings_.pop_back();
  scopes_.scopes_.pop_back();
}

void Scopes::set(Symbol symbol, Value value) {
  if (scopes_.size() == 1) {
    outermost_[symbol] = std::move(value);
    return;
  }
  Scope& scope = scopes_.back();
  std::size_t at = scope.begin;
  while (at < scope.end && bindings_[at].symbol != symbol) ++at;
  if (at < scope.end) {
    bindings_[at].value = std::move(value);
  } else {
    bindings_.emplace_back(symbol, std::move(value));
    ++scope.end;
  }
}

}  // namespace baton::jinja
