#pragma once

#include <span>

#include "rank.h"

// Puts into simulated caches what a real fleet had cached by other means than a trace's requests.
// Each function takes the ranks of one role.
namespace baton::replay {

// Spreads `Trace::earlier_prompts` evenly, with each conversation on one rank.
void warm_caches(const Trace& trace, std::span<Rank* const> ranks);

// Stores a turn's `given` blocks on one rank that holds the blocks before them, if any does.
void give_blocks(const Rank::Prompt& prompt, std::size_t block_size, std::span<Rank* const> ranks);

}  // namespace baton::replay
