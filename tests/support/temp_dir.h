#pragma once

#include <filesystem>
#include <fstream>
#include <string_view>

#include "baton/base/ids.h"

namespace baton::test {

class TempDir {
 public:
  TempDir() { std::filesystem::create_directory(path_); }
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }

  std::filesystem::path write(const std::string& name, std::string_view content) const {
    std::ofstream(path_ / name, std::ios::binary) << content;
    return path_ / name;
  }

 private:
  std::filesystem::path path_ =
      std::filesystem::temp_directory_path() / ("baton-test-" + random_id());
};

}  // namespace baton::test
