#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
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
  // The blocks that a real fleet had cached for it, though no earlier turn has them. They come from
  // before the recording, from a reply, or through another router.
  struct Given {
    std::size_t begin = 0;
    std::size_t end = 0;
  } given;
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
  // Caches hold these at the start, as far as they fit. The oldest is first, and each block stands
  // for its whole prefix.
  std::vector<std::vector<std::uint64_t>> earlier_prompts;

  // What the requests of a recording really got, where the daemon knew.
  struct Recorded {
    std::optional<double> first_token;  // the mean, in seconds
    std::optional<double> hit_rate;
  };
  std::optional<Recorded> recorded;

  // Mooncake's, WEKA's or baton's own JSON Lines, gzipped or not, or a folder of baton's. `model`
  // chooses among those of a recording. An error names the file and the line.
  static Result<Trace> load(const std::filesystem::path& path,
                            const std::optional<std::string>& model = {});
};

}  // namespace baton::replay
