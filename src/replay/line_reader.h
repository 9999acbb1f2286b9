#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <zlib.h>

namespace baton::replay {

// The lines of a file, gzipped or not. A Failure gives the cause, but not the file's name.
class LineReader {
 public:
  // Far above any real conversation. It keeps a file without newlines from filling memory.
  static constexpr std::size_t kMaxLineBytes = std::size_t{256} << 20;

  explicit LineReader(const std::filesystem::path& path);

  // The view lasts until the next call.
  std::optional<std::string_view> next();
  // Of the line that was last asked for, from 1.
  std::size_t number() const { return number_; }
  // Only a file's last line can lack one.
  bool had_newline() const { return had_newline_; }

 private:
  bool refill();

  std::unique_ptr<gzFile_s, decltype(&gzclose)> file_;
  std::string chunk_;
  std::string_view unread_;
  std::string line_;
  std::size_t number_ = 0;
  bool had_newline_ = false;
};

}  // namespace baton::replay
