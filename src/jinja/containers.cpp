#include "containers.h"

#include <algorithm>

#include "operators.h"

namespace baton::jinja {
namespace {

// Up to this size, scanning a dict is faster than an index.
constexpr std::size_t kMaxScannedEntries = 16;
constexpr std::size_t kIndexNodeBytes = 64;

}  // namespace

List::List(ArenaVector<Value>&& items) : items_(std::move(items)) {
  Budget::spend(size());
  charge_.add(items_.capacity(), sizeof(Value));
}

void List::add(Value item) {
  Budget::spend(1);
  reserve(size() + 1);
  items_.push_back(std::move(item));
}

void List::add_all(std::span<const Value> items) {
  Budget::spend(items.size());
  reserve(size() + items.size());
  items_.insert(items_.end(), items.begin(), items.end());
}

void List::reverse() {
  std::ranges::reverse(items_);
}

std::span<const Value> List::consume(std::size_t max_items) {
  const auto taken = items().subspan(consumed_, std::min(max_items, size() - consumed_));
  consumed_ += taken.size();
  return taken;
}

void List::reserve(std::size_t capacity) {
  if (capacity <= items_.capacity()) return;
  capacity = std::max(capacity, 2 * items_.capacity());
  charge_.add(capacity - items_.capacity(), sizeof(Value));
  items_.reserve(capacity);
}

Value make_tuple(std::initializer_list<Value> items) {
  return Value(List(std::span(items)), Kind::tuple);
}

void Dict::set(const Value& key, Value value) {
  require_hashable(key);
  if (const std::size_t position = position_of(key); position < size()) {
    entries_[position].value = std::move(value);
    return;
  }
  add(key, std::move(value));
}

void Dict::add(Value key, Value value) {
  Budget::spend(1);
  if (size() >= kInlineEntries) charge_.add(sizeof(Entry) + kIndexNodeBytes);
  entries_.emplace_back(std::move(key), std::move(value));
  if (size() > kMaxScannedEntries) index_new_entries();
}

const Value* Dict::find(const Value& key) const {
  const std::size_t position = position_of(key);
  return position < size() ? &entries_[position].value : nullptr;
}

std::size_t Dict::position_of(const Value& key) const {
  if (key.is_string()) return position_of_string(key.text());
  std::size_t position = 0;
  while (position < size() && !equal(entries_[position].key, key)) ++position;
  return position;
}

std::size_t Dict::position_of_string(std::string_view key) const {
  Budget::spend_on_bytes(key.size());
  if (size() > kMaxScannedEntries) {
    const auto found = index_.find(key);
    return found == index_.end() ? size() : found->second;
  }
  for (std::size_t position = 0; position < size(); ++position) {
    const Value& candidate = entries_[position].key;
    if (candidate.is_string() && candidate.text() == key) return position;
  }
  return size();
}

void Dict::index_new_entries() {
  for (; indexed_ < size(); ++indexed_) {
    const Value& key = entries_[indexed_].key;
    if (key.is_string()) index_.emplace(key.text(), indexed_);
  }
}

void require_hashable(const Value& key) {
  if (key.is(Kind::list) || key.is(Kind::dict)) {
    throw_invalid("a {} cannot be a key", key.type_name());
  }
}

List view_of(const Dict& dict, Kind kind) {
  List items;
  for (const auto& [key, value] : dict.entries()) {
    if (kind == Kind::dict_items) {
      items.add(make_tuple({key, value}));
    } else {
      items.add(kind == Kind::dict_keys ? key : value);
    }
  }
  return items;
}

}  // namespace baton::jinja
