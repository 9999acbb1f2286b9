#include "baton/base/file.h"

#include <cerrno>
#include <cstring>
#include <fstream>
#include <sstream>

namespace baton {

Result<std::string> read_file(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  file.peek();  // A folder opens, and fails only when it is read.
  if (file.fail()) {
    return fail(ErrorKind::invalid, "cannot read {}: {}", path.string(), std::strerror(errno));
  }
  std::ostringstream content;
  content << file.rdbuf();
  return std::move(content).str();
}

}  // namespace baton
