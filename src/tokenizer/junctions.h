#pragma once

#include <bitset>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "merge_table.h"

namespace baton::tokenizer {

// Which neighbouring characters some merge might join. Where none does, a piece can be cut and its
// fragments merged apart. Fragments are short and recur, where a Chinese clause does neither.
class Junctions {
 public:
  // Allows no cuts.
  Junctions() = default;
  Junctions(const TokenStrings& tokens, std::span<const Merge> merges);

  // Writes the ends of the first fragments of `text`, at least one, and returns their count.
  std::size_t find_cuts(std::string_view text, std::span<std::size_t> ends) const;

 private:
  // Pairs of whole characters, hashed. A collision only forgoes a cut.
  std::vector<bool> character_pairs_;
  // The bytes on either side, for merges that see only a part of one of the characters.
  std::bitset<1 << 16> byte_pairs_;
};

}  // namespace baton::tokenizer
