#include "cache_flags.h"

#include <algorithm>
#include <array>
#include <map>
#include <vector>

namespace baton::fleet::kubernetes {
namespace {

// Each word that comes before a value, and what we call that value.
constexpr auto kFlags = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"--model", "model"},
    {"--model-path", "model"},
    {"serve", "model"},
    {"trtllm-serve", "model"},
    {"--revision", "revision"},
    {"--dtype", "dtype"},
    {"--quantization", "quantization"},
    {"--disaggregation-transfer-backend", "transfer"},
    {"kv_connector", "transfer"},
});

// A command may be a list of words, a shell script, or have JSON in it. Nothing is run or expanded.
void add_words(std::string_view text, std::vector<std::string_view>& words) {
  constexpr std::string_view kSeparators = " \t\r\n\\'\"=,;";
  for (std::size_t end = 0; true;) {
    const std::size_t begin = text.find_first_not_of(kSeparators, end);
    if (begin == std::string_view::npos) return;
    end = std::min(text.find_first_of(kSeparators, begin), text.size());
    const std::string_view word = text.substr(begin, end - begin);
    if (word != ":") words.push_back(word);
  }
}

// What "$(NAME)", "${NAME}" or "$NAME" stands for in the container's own variables.
std::string_view resolved(std::string_view word, Json container) {
  if (!word.starts_with('$')) return word;
  std::string_view name = word.substr(std::min(word.find_first_not_of("$({"), word.size()));
  name = name.substr(0, name.find_first_of(")}"));
  for (const Json variable : container["env"].items()) {
    if (variable["name"].string() == name) return variable["value"].string().value_or(word);
  }
  return word;
}

}  // namespace

std::string read_cache_flags(Json container) {
  std::vector<std::string_view> words;
  for (const char* list : {"command", "args"}) {
    for (const Json text : container[list].items()) add_words(text.string().value_or(""), words);
  }
  std::map<std::string_view, std::string_view> values;
  for (std::size_t at = 1; at < words.size(); ++at) {
    const auto* flag =
        std::ranges::find(kFlags, words[at - 1], &decltype(kFlags)::value_type::first);
    if (flag != kFlags.end() && !words[at].starts_with('-')) values[flag->second] = words[at];
  }
  std::string flags;
  for (const auto& [name, value] : values)
    flags += fmt::format("{}{}={}", flags.empty() ? "" : " ", name, resolved(value, container));
  return flags;
}

}  // namespace baton::fleet::kubernetes
