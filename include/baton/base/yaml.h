#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "baton/base/clock.h"
#include "baton/base/error.h"

namespace baton {

// A node of a YAML file that knows where it stands. Whatever is wrong with it throws a Failure of
// the form "FILE:LINE: KEY: what is allowed".
class Yaml {
 public:
  static Yaml load(const std::string& path);
  static Yaml parse(const std::string& text, const std::string& file_name);

  // Requires a mapping with no other keys than these, and none of them twice.
  void allow_keys(const std::vector<std::string_view>& keys) const;
  std::optional<Yaml> find(std::string_view key) const;
  Yaml require(std::string_view key) const;
  Yaml without(std::string_view key) const;

  bool is_scalar() const;
  // A list with at least one entry.
  std::vector<Yaml> items() const;
  std::string string() const;
  bool boolean() const;
  std::int64_t integer(std::int64_t min, std::int64_t max) const;
  double number(double min, double max) const;
  Duration duration(int max_days = 1) const;     // 500ms, 30s, 5m, 1h, 7d
  std::size_t byte_size(std::size_t min) const;  // 4096, 512KiB, 64MiB, 1GB

  // The enumerator whose name this is. `names` is in the enum's order.
  template <class Enum>
  Enum choice(std::span<const std::string_view> names) const {
    return static_cast<Enum>(index_in(names));
  }

  [[noreturn]] void reject(std::string_view problem) const;

 private:
  struct Node;

  explicit Yaml(std::shared_ptr<const Node> node) : node_(std::move(node)) {}
  std::size_t index_in(std::span<const std::string_view> names) const;
  [[noreturn]] void expected(std::string_view what) const;

  std::shared_ptr<const Node> node_;
};

}  // namespace baton
