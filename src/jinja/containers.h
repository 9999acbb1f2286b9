#pragma once

#include <initializer_list>
#include <map>
#include <span>
#include <string_view>

#include <boost/container/small_vector.hpp>

#include "baton/jinja/value.h"

#include "budget.h"

namespace baton::jinja {

// The items of a list, a tuple or the like, kept within the memory limit as they are added.
class List {
 public:
  List() = default;
  explicit List(std::span<const Value> items) { add_all(items); }
  explicit List(ArenaVector<Value>&& items);

  void add(Value item);
  void add_all(std::span<const Value> items);
  void reverse();
  std::span<const Value> items() const { return items_; }
  std::size_t size() const { return items_.size(); }

  // A generator's next items, which it will not give again.
  std::span<const Value> consume(std::size_t max_items);

 private:
  void reserve(std::size_t capacity);

  ArenaVector<Value> items_;
  std::size_t consumed_ = 0;
  MemoryCharge charge_{kEmptyValueBytes};
};

Value make_tuple(std::initializer_list<Value> items);

// Python's dict: entries stay in the order in which their keys were first set.
class Dict {
 public:
  struct Entry {
    Value key;
    Value value;
  };

  void reserve(std::size_t entries) { entries_.reserve(entries); }
  void set(const Value& key, Value value);
  // The same for a key that it does not have yet.
  void add(Value key, Value value);
  // Null when the key is absent.
  const Value* find(const Value& key) const;
  std::span<const Entry> entries() const { return {entries_.data(), size()}; }
  std::size_t size() const { return entries_.size(); }

 private:
  static constexpr std::size_t kInlineEntries = 2;  // a role and its content

  // `size()` when the key is absent.
  std::size_t position_of(const Value& key) const;
  std::size_t position_of_string(std::string_view key) const;
  void index_new_entries();

  boost::container::small_vector<Entry, kInlineEntries, ArenaAllocator<Entry>> entries_;
  // The string keys of a large dict. Clients choose them, so this is a tree, which cannot be
  // flooded as a hash table can.
  std::map<std::string_view, std::size_t> index_;
  std::size_t indexed_ = 0;
  MemoryCharge charge_{kEmptyValueBytes + kInlineEntries * sizeof(Entry)};
};

// Throws for what Python cannot use as a key.
void require_hashable(const Value& key);

// `kind` is dict_keys, dict_values or dict_items.
List view_of(const Dict& dict, Kind kind);

}  // namespace baton::jinja
