#pragma once

#include <array>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include <zlib.h>

namespace baton::test {

// Other people's tokenizers and templates lie beside a developer's checkout, and not in it.
inline std::filesystem::path shared_data(const std::string& name) {
  return std::filesystem::path(BATON_SOURCE_DIR) / ".." / "shared" / "data" / name;
}

inline std::string read_gzip(const std::filesystem::path& path) {
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) throw std::runtime_error("cannot open " + path.string());
  std::string content;
  std::array<char, 65536> chunk{};
  int size = 0;
  while ((size = gzread(file.get(), chunk.data(), chunk.size())) > 0) {
    content.append(chunk.data(), size);
  }
  if (size < 0) throw std::runtime_error("cannot unpack " + path.string());
  return content;
}

inline std::vector<std::string> read_gzip_lines(const std::filesystem::path& path) {
  const std::string content = read_gzip(path);
  std::vector<std::string> lines;
  for (std::size_t begin = 0; begin < content.size();) {
    const std::size_t end = std::min(content.find('\n', begin), content.size());
    lines.push_back(content.substr(begin, end - begin));
    begin = end + 1;
  }
  return lines;
}

}  // namespace baton::test
