#pragma once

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
void write(Level level, std::string_view message);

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

}  // namespace baton::log
