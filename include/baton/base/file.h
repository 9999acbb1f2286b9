#pragma once

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <memory>
#include <string>
#include <string_view>

#include "baton/base/error.h"

namespace baton {

// The whole file, or an error that names it.
Result<std::string> read_file(const std::filesystem::path& path);

// True also if we may not look or it is a broken link, so that the read that follows names the
// cause.
bool is_present(const std::filesystem::path& path);

// Runs `read`, and puts the file's name in front of any failure.
template <class Read>
auto naming_file(const std::filesystem::path& path, Read read) {
  auto result = catching(read);
  if (!result) throw_invalid("{}: {}", path.string(), result.error().message);
  return value_or_throw(std::move(result));
}

// A file that appears under its name whole or not at all. Missing folders are created.
class AtomicFile {
 public:
  using Stream = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

  explicit AtomicFile(std::filesystem::path path);
  ~AtomicFile();

  // False once anything has failed; `commit` then gives the cause.
  bool write(std::string_view bytes);
  bool failed() const { return static_cast<bool>(error_); }
  Result<> commit();

 private:
  void note_failure_unless(bool has_worked);

  std::filesystem::path path_;
  std::filesystem::path draft_;
  Stream stream_{nullptr, nullptr};
  std::error_code error_;
};

}  // namespace baton
