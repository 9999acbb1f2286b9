#pragma once

#include "encoder.h"

namespace baton::tokenizer {

// Segments that follow each other in a prompt.
using Chunk = std::span<const Segment>;

// The ids of each chunk. A long job is shared with the Helpers that are in force.
std::vector<std::vector<TokenId>> encode_chunks(EncoderPool& encoders, const Prompt& prompt,
                                                std::span<const Chunk> chunks);

}  // namespace baton::tokenizer
