#pragma once

#include <optional>
#include <string>

// `baton tokenize` and `baton render`. Each writes one line of JSON for each line of standard
// input, {"error"} for one that fails. They throw a Failure if their files cannot be used.
namespace baton::cli {

struct TokenizeOptions {
  std::string model;
  std::optional<std::string> date;
  std::optional<std::string> format;  // one of chat::kFormatNames
  std::optional<std::string> template_file;
  bool allow_control_tokens = false;
};

void run_tokenize(const TokenizeOptions& options);
void run_render(const std::string& template_file);

}  // namespace baton::cli
