#include "cache_flags.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <vector>

namespace baton::fleet::kubernetes {
namespace {

constexpr std::size_t kMaxValueBytes = 1024;

struct Flag {
  std::string_view word;  // that comes before its value
  std::string_view name;
};

constexpr auto kFlags = std::to_array<Flag>({
    {"--model", "model"},
    {"--model-path", "model"},
    {"serve", "model"},
    {"trtllm-serve", "model"},
    {"--revision", "revision"},
    {"--dtype", "dtype"},
    {"--quantization", "quantization"},
    {"-q", "quantization"},
    {"--disaggregation-transfer-backend", "transfer"},
    {"kv-connector", "transfer"},
    {"--kv-transfer-config.kv-connector", "transfer"},
});

// A command may be a list of words or a shell script, and may have JSON in it.
void add_words(std::string_view text, std::vector<std::string_view>& words) {
  constexpr std::string_view kSeparators = " \t\r\n\\'\"=,;";
  for (std::size_t end = 0; true;) {
    const std::size_t begin = text.find_first_not_of(kSeparators, end);
    if (begin == std::string_view::npos) return;
    const bool is_comment = text[begin] == '#';
    end = std::min(text.find_first_of(is_comment ? "\n" : kSeparators, begin), text.size());
    const std::string_view word = text.substr(begin, end - begin);
    if (word != ":" && !is_comment) words.push_back(word);
  }
}

// vLLM takes an underscore for a hyphen.
const Flag* find_flag(std::string_view word) {
  const auto hyphenated = [](char each) { return each == '_' ? '-' : each; };
  const auto* flag = std::ranges::find_if(kFlags, [&](const Flag& each) {
    return std::ranges::equal(word, each.word, {}, hyphenated);
  });
  return flag == kFlags.end() ? nullptr : flag;
}

std::optional<std::string_view> find_variable(Json container, std::string_view name) {
  for (const Json variable : container["env"].items()) {
    if (variable["name"].string() == name) return variable["value"].string();
  }
  return std::nullopt;
}

// Fills in "$(NAME)", "${NAME}" and "$NAME". Nothing if the container does not spell one out.
std::optional<std::string> expand(std::string_view word, Json container) {
  const auto is_in_a_name = [](unsigned char each) {
    return std::isalnum(each) != 0 || each == '_';
  };
  std::string value;
  for (std::size_t at = word.find('$'); at != std::string_view::npos; at = word.find('$')) {
    value += word.substr(0, at);
    word.remove_prefix(at + 1);
    const bool has_brackets = word.starts_with('(') || word.starts_with('{');
    if (has_brackets) word.remove_prefix(1);
    const std::string_view name(word.begin(), std::ranges::find_if_not(word, is_in_a_name));
    word.remove_prefix(name.size());
    const auto text = find_variable(container, name);
    const bool is_closed = !has_brackets || word.starts_with(')') || word.starts_with('}');
    if (!text || !is_closed || value.size() + text->size() > kMaxValueBytes) return std::nullopt;
    if (has_brackets) word.remove_prefix(1);
    value += *text;
  }
  return value.append(word);
}

}  // namespace

routing::CacheFlags read_cache_flags(Json container) {
  std::vector<std::string_view> words;
  for (const char* list : {"command", "args"}) {
    for (const Json text : container[list].items()) add_words(text.string().value_or(""), words);
  }
  std::map<std::string_view, std::string_view> written;
  for (std::size_t at = 1; at < words.size(); ++at) {
    const Flag* flag = find_flag(words[at - 1]);
    if (flag != nullptr && !words[at].starts_with('-') && words[at].size() <= kMaxValueBytes)
      written[flag->name] = words[at];
  }
  routing::CacheFlags flags;
  for (const auto& [name, word] : written) {
    if (auto value = expand(word, container); value && value != "auto")
      flags.emplace(name, std::move(*value));
  }
  return flags;
}

}  // namespace baton::fleet::kubernetes
