// A trace file or a recording for `baton replay`.

#include "baton/replay/trace.h"

#include "fuzzer.h"
#include "support/temp_dir.h"

namespace baton::fuzz {

void consume(std::string_view input) {
  static const test::TempDir folder;
  const auto trace = value_or_throw(replay::Trace::load(folder.write("trace", input)));
  for (const replay::Conversation& conversation : trace.conversations) {
    for (const replay::Turn& turn : conversation.turns) {
      require(turn.delay >= 0 && turn.blocks.size() * trace.block_size <= turn.prompt_tokens,
              "a turn can be replayed");
      require(turn.given.begin <= turn.given.end && turn.given.end <= turn.blocks.size(),
              "the blocks that a recording gives a turn are its own");
    }
  }
}

}  // namespace baton::fuzz
