// Gives a fuzzer each file of a folder: its seeds, and the inputs that once broke it.

#include <filesystem>

#include "baton/base/file.h"

#include "fuzzer.h"

// NOLINTNEXTLINE(bugprone-exception-escape): that is how a finding is reported.
int main(int count, char** arguments) {
  std::size_t files = 0;
  for (const auto& file : std::filesystem::directory_iterator(arguments[count - 1])) {
    fmt::print(stderr, "{}\n", file.path().string());
    const std::string input = baton::value_or_throw(baton::read_file(file.path()));
    LLVMFuzzerTestOneInput(input.data(), input.size());
    ++files;
  }
  return files > 0 ? 0 : 1;
}
