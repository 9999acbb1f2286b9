#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "baton/base/error.h"

namespace baton::replay {

struct Turn {
  // Seconds after the conversation's start for its first turn, and after the last reply for others.
  double delay = 0;
  std::size_t prompt_tokens = 0;
  std::size_t output_tokens = 0;
  // The content of each whole block. Ids of different conversations are equal only where they
  // share.
  std::vector<std::uint64_t> blocks;
};

struct Conversation {
  // If false, the replay draws a start in the first 20 minutes. If true, it is 0.
  bool has_start = true;
  std::vector<Turn> turns;
};

// Each request of a Mooncake trace is a conversation of one turn.
struct Trace {
  std::size_t block_size = 0;
  std::vector<Conversation> conversations;
  std::size_t left_out = 0;  // WEKA prompts that are too long

  // Mooncake's or WEKA's JSON Lines, gzipped or not. An error names the file and the line.
  static Result<Trace> load(const std::filesystem::path& path);
};

}  // namespace baton::replay
