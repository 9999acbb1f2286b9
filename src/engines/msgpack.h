#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace baton::engines {

// One value of a msgpack document. A document is a flat array of these, in which a container is
// followed by all that it holds. KV events repeat every token of every prompt, and a library's tree
// of them costs more than tokenizing does.
class Msgpack {
 public:
  struct Document;

  // Strings point into `bytes`. It has no values unless that is one whole value.
  static Document parse(std::string_view bytes);

  bool is_null() const { return kind_ == Kind::null; }
  bool is_string() const { return kind_ == Kind::string; }
  bool is_binary() const { return kind_ == Kind::binary; }
  bool is_array() const { return kind_ == Kind::array; }
  bool is_map() const { return kind_ == Kind::map; }

  // A negative one wraps around. Throws a Failure for any other kind of value.
  std::uint64_t integer() const {
    if (kind_ != Kind::integer) refuse();
    return number_;
  }
  // Of a string or of binary data.
  std::string_view bytes() const {
    return is_string() || is_binary() ? std::string_view(bytes_, size_) : "";
  }
  bool operator==(std::string_view text) const { return is_string() && bytes() == text; }

  // A long array of numbers under 2^32 has only this, and no items. The caller may change them.
  std::span<std::uint32_t> numbers() const {
    return kind_ == Kind::numbers ? std::span(numbers_, size_) : std::span<std::uint32_t>();
  }

  // These give null for what is not there.
  const Msgpack& operator[](std::size_t position) const;
  const Msgpack& find(std::string_view key) const;

  struct Iterator {
    const Msgpack& operator*() const { return *at; }
    void operator++() { at = at->next(); }
    bool operator==(const Iterator&) const = default;

    const Msgpack* at;
  };

  // Whatever is no array has no items.
  std::size_t size() const { return is_array() ? size_ : 0; }
  Iterator begin() const { return {this + 1}; }
  Iterator end() const { return {is_array() ? next() : this + 1}; }

 private:
  class Parser;
  enum class Kind : std::uint8_t { null, integer, string, binary, array, numbers, map, other };

  [[noreturn]] static void refuse();
  const Msgpack* next() const { return this + 1 + (is_array() || is_map() ? number_ : 0); }

  Kind kind_ = Kind::null;
  std::uint32_t size_ = 0;  // in bytes or in items
  union {
    std::uint64_t number_ = 0;  // for a container, how many values lie within it
    const char* bytes_;
    std::uint32_t* numbers_;
  };
};

struct Msgpack::Document {
  std::vector<Msgpack> values;  // the root comes first
  // NOLINTNEXTLINE(*-avoid-c-arrays): a vector would be filled with zeros first.
  std::unique_ptr<std::uint32_t[]> numbers;
};

}  // namespace baton::engines
