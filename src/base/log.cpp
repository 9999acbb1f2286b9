#include "baton/base/log.h"

#include <array>
#include <string>

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

namespace baton::log {
namespace {

spdlog::logger make_logger(std::string_view name) {
  spdlog::logger logger(std::string(name), std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger.set_pattern("%Y-%m-%d %H:%M:%S.%e %n %l: %v");
  return logger;
}

spdlog::logger& logger() {
  static spdlog::logger instance = make_logger("baton");
  return instance;
}

}  // namespace

void set_name(std::string_view name) {
  logger() = make_logger(name);
}

void write(Level level, std::string_view message) {
  std::string line;
  for (const char byte : message) {
    if (static_cast<unsigned char>(byte) < 0x20 || byte == 0x7f) {
      line += fmt::format("\\x{:02x}", static_cast<int>(byte));
    } else {
      line += byte;
    }
  }
  constexpr std::array kLevels{spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  logger().log(kLevels.at(std::to_underlying(level)), spdlog::string_view_t(line));
}

}  // namespace baton::log
