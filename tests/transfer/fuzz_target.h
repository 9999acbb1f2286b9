#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace baton::kv::test {

// A valid message of each kind, without its length.
std::vector<std::string> sample_messages();

// Parses a message, and does with its layout what a receiver does with a sender's shared memory.
// Returns whether it was accepted. A sanitizer or an abort reports anything worse than a refusal.
bool consume_message(std::string_view bytes);

}  // namespace baton::kv::test
