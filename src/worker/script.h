#pragma once

#include "settings.h"

namespace baton::worker {

// What the sim engine says in place of random tokens. Its file is a JSON object whose keys are cues
// and whose values are replies, with special tokens spelled out.
class Script {
 public:
  // Throws a Failure that names the cause. `text` must outlive it.
  Script(const std::filesystem::path& path, const ModelText& text);

  // For the cue that comes last in the prompt, with an end token after it. Empty if it has none.
  std::span<const TokenId> reply_to(std::span<const TokenId> prompt) const;

 private:
  struct Line {
    std::string cue;
    std::vector<TokenId> reply;
  };

  const ModelText& text_;
  std::vector<Line> lines_;
  std::vector<std::string> fatal_cues_;  // their reply is null, and they crash the worker
};

}  // namespace baton::worker
