// The baton side of tokenizer_speed.py. For each line {"text"} on stdin, prints the CPU seconds
// that encoding it took, and then the ids.

#include <iostream>
#include <string>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "baton/base/json_fields.h"
#include "baton/tokenizer/tokenizer.h"

#include "cpu_clock.h"

namespace baton::tokenizer {
namespace {

using bench::cpu_seconds;

void serve(const char* model_dir) {
  const Tokenizer tokenizer = value_or_throw(Tokenizer::load(model_dir));
  JsonParser parser;
  for (std::string line; std::getline(std::cin, line);) {
    const JsonFields request(value_or_throw(parser.parse(line)));
    const std::string_view text = request.required_string("text");
    const double start = cpu_seconds();
    const std::vector<TokenId> ids = value_or_throw(tokenizer.encode(text));
    const double seconds = cpu_seconds() - start;
    std::cout << fmt::format("{} {}\n", seconds, fmt::join(ids, " ")) << std::flush;
  }
}

}  // namespace
}  // namespace baton::tokenizer

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: tokenizer_driver MODEL_DIR\n";
    return 2;
  }
  std::ios::sync_with_stdio(false);
  const auto result = baton::catching([&] { baton::tokenizer::serve(argv[1]); });
  if (!result) std::cerr << result.error().message << '\n';
  return result ? 0 : 1;
}
