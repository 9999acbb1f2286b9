#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

// Numbers and lists on a command line. A Failure names the flag and what it takes.
namespace baton::cli {

// The items between commas, without the white space around them.
std::vector<std::string_view> split_list(std::string_view text);

// For std::size_t and double.
template <class T>
struct NumberFlag {
  std::string_view name;
  T min;
  T max;

  T one(std::string_view text) const;
  // Numbers and ranges between commas, such as "2,4-8" or "1-2:0.25". Repeats are dropped.
  std::vector<T> list(std::string_view text) const;
};

}  // namespace baton::cli
