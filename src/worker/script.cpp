#include "script.h"

#include <cstdlib>

namespace baton::worker {

Script::Script(const std::filesystem::path& path, const ModelText& text) : text_(text) {
  if (!text.tokenizer || text.config.eos_ids.empty()) {
    throw_invalid("--sim-script needs a --model with a tokenizer and an eos_token_id");
  }
  read_json_file(path, [&](const JsonFields& script) {
    for (const auto& [cue, reply] : script.json().members()) {
      if (!reply.is_set()) {
        fatal_cues_.emplace_back(cue);
        continue;
      }
      lines_.push_back(
          {std::string(cue), value_or_throw(text.tokenizer->encode(script.required_string(cue)))});
      lines_.back().reply.push_back(text.config.eos_ids.front());
    }
  });
}

std::span<const TokenId> Script::reply_to(std::span<const TokenId> prompt) const {
  const std::string words = text_.tokenizer->decode(prompt, /*skip_special=*/false);
  for (const std::string& cue : fatal_cues_)
    if (words.contains(cue)) std::_Exit(EXIT_FAILURE);
  std::span<const TokenId> chosen;
  std::size_t latest_end = 0;
  for (const auto& [cue, reply] : lines_) {
    const std::size_t at = words.rfind(cue);
    if (at == std::string::npos || at + cue.size() < latest_end) continue;
    latest_end = at + cue.size();
    chosen = reply;
  }
  return chosen;
}

}  // namespace baton::worker
