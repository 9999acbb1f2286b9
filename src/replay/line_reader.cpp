#include "line_reader.h"

#include <cerrno>
#include <cstring>

#include "baton/base/error.h"

namespace baton::replay {
namespace {

constexpr unsigned kChunkBytes = 1 << 16;

}  // namespace

LineReader::LineReader(const std::filesystem::path& path)
    : file_(gzopen(path.c_str(), "rb"), gzclose), chunk_(kChunkBytes, '\0') {
  if (!file_) throw_invalid("{}", std::strerror(errno));
  refill();  // A folder opens, and fails only when it is read.
}

std::optional<std::string_view> LineReader::next() {
  ++number_;
  line_.clear();
  while (!unread_.empty() || refill()) {
    const std::size_t end = unread_.find('\n');
    line_ += unread_.substr(0, end);
    if (line_.size() > kMaxLineBytes) {
      throw_invalid("the line is longer than {} MiB", kMaxLineBytes >> 20);
    }
    had_newline_ = end != std::string_view::npos;
    if (had_newline_) {
      unread_.remove_prefix(end + 1);
      return line_;
    }
    unread_ = {};
  }
  if (line_.empty()) return std::nullopt;
  return line_;
}

bool LineReader::refill() {
  const int count = gzread(file_.get(), chunk_.data(), kChunkBytes);
  // zlib ends a truncated file as it ends a whole one, and only its error code tells them apart.
  // From 1.3.2 on, the next read clears that code.
  int code = Z_OK;
  gzerror(file_.get(), &code);
  if (code == Z_ERRNO) throw_invalid("{}", std::strerror(errno));
  if (code == Z_BUF_ERROR) throw_invalid("the gzip data is cut short");
  if (code != Z_OK) throw_invalid("the gzip data is damaged");
  if (count <= 0) return false;
  unread_ = std::string_view(chunk_).substr(0, static_cast<std::size_t>(count));
  return true;
}

}  // namespace baton::replay
