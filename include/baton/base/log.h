#pragma once

#include <cstdint>
#include <exception>
#include <string_view>
#include <utility>

#include <fmt/core.h>

namespace baton::log {

enum class Level { info, warning, error };

struct Style {
  std::string_view name = "baton";
  bool is_json = false;  // if not, lines are text, with priorities where journald reads them
  Level least = Level::info;
};

// Call it before any thread starts.
void set_style(const Style& style);

// Writes one line to stderr. Control characters are escaped, so quoted text cannot forge a line.
// While stderr's reader takes no more, lines are dropped and counted, and nobody waits.
// `object` is a JSON object with further keys, for a line that is JSON.
void write(Level level, std::string_view message, std::string_view object = {});
bool is_json();
std::uint64_t dropped_lines();

template <class... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::info, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void warning(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::warning, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void error(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::error, fmt::format(format, std::forward<Args>(args)...));
}

// Logs that `subject` has failed.
void exception(std::string_view subject, const std::exception& cause);

// For the top of a thread, which must go on whatever one piece of its work throws.
template <class Work>
void on_exception(std::string_view subject, Work work) {
  try {
    work();
  } catch (const std::exception& cause) {
    exception(subject, cause);
  }
}

}  // namespace baton::log
