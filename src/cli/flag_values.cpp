#include "flag_values.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "baton/base/error.h"
#include "baton/base/text.h"

namespace baton::cli {
namespace {

constexpr std::size_t kMaxValues = 1000;

template <class T>
std::optional<T> to_number(std::string_view text) {
  const auto number = parse_whole<T>(text);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

template <class T>
std::vector<T> expand(const NumberFlag<T>& flag, std::string_view item) {
  const std::size_t dash = item.find('-', 1);
  if (dash == std::string_view::npos || to_number<double>(item)) return {flag.one(item)};

  const std::size_t colon = std::min(item.find(':', dash), item.size());
  const T first = flag.one(item.substr(0, dash));
  const T last = flag.one(item.substr(dash + 1, colon - dash - 1));
  const T step = colon == item.size() ? 1 : to_number<T>(item.substr(colon + 1)).value_or(0);
  if (last < first || step <= 0 || step > flag.max) {
    throw_invalid("{}: a range is LOW-HIGH or LOW-HIGH:STEP, not '{}'", flag.name, excerpt(item));
  }

  std::vector<T> values;
  for (T steps = 0; values.size() <= kMaxValues; ++steps) {
    T value = first + steps * step;
    // Or 1-1.3:0.1 would miss its end by the last bit.
    if constexpr (std::is_floating_point_v<T>) value = std::round(value * 1e9) / 1e9;
    if (value > last) break;
    values.push_back(value);
  }
  return values;
}

}  // namespace

std::vector<std::string_view> split_list(std::string_view text) {
  std::vector<std::string_view> items;
  for (std::size_t begin = 0; begin <= text.size();) {
    const std::size_t end = std::min(text.find(',', begin), text.size());
    items.push_back(trimmed(text.substr(begin, end - begin)));
    begin = end + 1;
  }
  return items;
}

template <class T>
T NumberFlag<T>::one(std::string_view text) const {
  const std::optional<T> number = to_number<T>(trimmed(text));
  if (!number || *number < min || *number > max) {
    throw_invalid("{} must be {} from {} to {}, not '{}'", name,
                  std::is_integral_v<T> ? "an integer" : "a number", min, max, excerpt(text));
  }
  return *number;
}

template <class T>
std::vector<T> NumberFlag<T>::list(std::string_view text) const {
  std::vector<T> values;
  std::size_t count = 0;
  for (const std::string_view item : split_list(text)) {
    for (const T value : expand(*this, item)) {
      if (++count > kMaxValues) throw_invalid("{} takes at most {} values", name, kMaxValues);
      if (std::ranges::find(values, value) == values.end()) values.push_back(value);
    }
  }
  return values;
}

template struct NumberFlag<std::size_t>;
template struct NumberFlag<double>;

}  // namespace baton::cli
