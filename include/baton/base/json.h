#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "baton/base/error.h"

namespace baton {

// A view of a parsed JSON value. It wraps simdjson, whose header is too slow to include widely.
// Accessors never fail: a value of another type gives nothing.
class Json {
 public:
  enum class Type { missing, null, boolean, integer, real, string, array, object };
  using Member = std::pair<std::string_view, Json>;

  Json() = default;

  Type type() const { return type_; }
  bool is_array() const { return type_ == Type::array; }
  bool is_object() const { return type_ == Type::object; }
  // Neither missing nor null.
  bool is_set() const { return type_ != Type::missing && type_ != Type::null; }

  std::optional<bool> boolean() const;
  std::optional<std::int64_t> integer() const;  // nothing above 2^63 - 1
  std::optional<std::uint64_t> unsigned_integer() const;
  std::optional<double> number() const;  // integers too
  std::optional<std::string_view> string() const;

  Json operator[](std::string_view key) const;
  std::vector<Json> items() const;
  // The same with no allocation, and how many there are.
  template <class Use>
  void for_each_item(const Use& use) const {
    visit_items(std::cref(use));
  }
  std::size_t item_count() const;
  std::vector<Member> members() const;  // in the document's order
  template <class Use>
  void for_each_member(const Use& use) const {
    visit_members(std::cref(use));
  }
  bool has_members(std::size_t count) const;  // exactly so many, and `count` is small

  // As compact JSON. A missing value gives null.
  std::string text() const;

 private:
  friend struct JsonAccess;

  void visit_items(const std::function<void(Json)>& use) const;
  void visit_members(const std::function<void(std::string_view, Json)>& use) const;

  Type type_ = Type::missing;
  std::array<std::uintptr_t, 2> element_{};
};

// "a string", "an object" and so on, for error messages.
std::string_view describe(Json::Type type);

// Owns the memory behind its views, which last until the next parse.
class JsonParser {
 public:
  static constexpr std::size_t kMaxDepth = 128;
  static constexpr std::size_t kPadding = 64;

  JsonParser();
  JsonParser(JsonParser&&) noexcept;
  JsonParser& operator=(JsonParser&&) noexcept;
  ~JsonParser();

  Result<Json> parse(std::string_view text);
  // The same, with no copy of a text whose capacity has kPadding bytes to spare.
  Result<Json> parse_padded(const std::string& text);
  // As `parse`, with the file's name in any error.
  Result<Json> parse_file(const std::string& path);

 private:
  struct State;

  Result<Json> parse(std::string_view text, bool is_padded);

  std::unique_ptr<State> state_;
};

}  // namespace baton
