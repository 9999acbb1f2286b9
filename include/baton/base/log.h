#pragma once

#include <string_view>
#include <utility>

#include <fmt/core.h>

namespace baton::log {

enum class Level { info, warning, error };

// Names the process in every line. Call it before any thread starts.
void set_name(std::string_view name);

// Writes one line to stderr. Control characters are escaped, so quoted text cannot forge a line.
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
