#include "baton/base/log.h"

#include <array>
#include <atomic>
#include <string>

#include <poll.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <sys/stat.h>
#include <unistd.h>

#include "baton/base/json_writer.h"
#include "baton/base/low_memory.h"
#include "baton/base/scope_exit.h"

namespace baton::log {
namespace {

// A child can inherit the variable and have another stderr.
bool stderr_is_the_journal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat status{};
  return stream != nullptr && fstat(STDERR_FILENO, &status) == 0 &&
         stream == fmt::format("{}:{}", status.st_dev, status.st_ino);
}

std::string escaped(std::string_view message) {
  std::string line;
  for (const char byte : message) {
    if (static_cast<unsigned char>(byte) < 0x20 || byte == 0x7f) {
      line += fmt::format("\\x{:02x}", static_cast<int>(byte));
    } else {
      line += byte;
    }
  }
  return line;
}

class Writer {
 public:
  explicit Writer(const Style& style)
      : is_json_(style.is_json),
        least_(style.least),
        logger_(std::string(style.name), std::make_shared<spdlog::sinks::stderr_sink_mt>()) {
    logger_.set_pattern(has_priorities_ ? "%v" : "%Y-%m-%d %H:%M:%S.%e %n %l: %v");
    if (style.is_json)
      logger_.set_pattern(R"({"time":"%Y-%m-%dT%H:%M:%S.%e%z","level":"%l","message":%v})");
  }

  bool is_json() const { return is_json_; }

  // False if stderr did not take the line.
  bool write(Level level, std::string_view message, std::string_view object = {}) {
    constexpr std::array kLevels{spdlog::level::info, spdlog::level::warn, spdlog::level::err};
    constexpr std::array kPriorities{"<6>", "<4>", "<3>"};
    if (level < least_) return true;
    std::string line = has_priorities_ ? kPriorities.at(std::to_underlying(level)) : "";
    if (is_json_) {
      line.reserve(message.size() + object.size() + 16);
      JsonWriter(line).value(message);
      if (object.size() > 2) line.append(",").append(object.substr(1, object.size() - 2));
    } else {
      line += escaped(message);
    }
    flockfile(stderr);
    const ScopeExit unlock([] { funlockfile(stderr); });
    clearerr(stderr);
    logger_.log(kLevels.at(std::to_underlying(level)), spdlog::string_view_t(line));
    return ferror(stderr) == 0;
  }

 private:
  bool is_json_;
  Level least_;
  bool has_priorities_ = !is_json_ && stderr_is_the_journal();
  spdlog::logger logger_;
};

Writer& writer() {
  static Writer instance({});
  return instance;
}

std::atomic<std::uint64_t> all_dropped = 0;

}  // namespace

bool is_json() {
  return writer().is_json();
}

std::uint64_t dropped_lines() {
  return all_dropped;
}

void set_style(const Style& style) {
  writer() = Writer(style);
}

void write(Level level, std::string_view message, std::string_view object) {
  static std::atomic<std::size_t> dropped = 0;
  pollfd output{.fd = STDERR_FILENO, .events = POLLOUT};
  const bool has_room = poll(&output, 1, 0) != 0;
  if (const std::size_t count = has_room ? dropped.exchange(0) : 0; count > 0) {
    const std::string notice = fmt::format("{} lines were dropped, since the log was full", count);
    if (!writer().write(Level::warning, notice)) dropped += count;
  }
  if (has_room && writer().write(level, message, object)) return;
  ++dropped;
  ++all_dropped;
}

void exception(std::string_view subject, const std::exception& cause) {
  const WaitForMemory wait;
  error("{} failed: {}", subject, cause.what());
}

}  // namespace baton::log
