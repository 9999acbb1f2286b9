#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include <fmt/format.h>
#include <prometheus/family.h>

namespace baton::telemetry {

// A metric's series, by the values of its labels. The library's own lookup builds a map of labels
// and a whole new series each time, which is too slow for every request.
template <class Metric, class... Settings>
class Series {
 public:
  Series(prometheus::Family<Metric>& family, std::vector<std::string> labels, Settings... settings)
      : family_(family), labels_(std::move(labels)), settings_(std::move(settings)...) {}

  Metric& of(std::initializer_list<std::string_view> values) {
    fmt::memory_buffer buffer;
    for (const std::string_view value : values) {
      buffer.append(value);
      buffer.push_back('\0');
    }
    const std::string_view key(buffer.data(), buffer.size());
    const std::scoped_lock lock(mutex_);
    if (const auto known = known_.find(key); known != known_.end()) return *known->second;

    prometheus::Labels labels;
    for (std::size_t index = 0; const std::string_view value : values)
      labels.emplace(labels_.at(index++), value);
    const auto add = [&](const auto&... settings) { return &family_.Add(labels, settings...); };
    return *known_.emplace(key, std::apply(add, settings_)).first->second;
  }

 private:
  prometheus::Family<Metric>& family_;
  const std::vector<std::string> labels_;
  const std::tuple<Settings...> settings_;
  std::mutex mutex_;
  std::map<std::string, Metric*, std::less<>> known_;
};

}  // namespace baton::telemetry
