#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "merge_table.h"

namespace baton::tokenizer {

// What merges can do at the boundary between two characters. That allows two shortcuts, which
// matter for scripts without spaces and never change the ids.
class Junctions {
 public:
  // Allows neither.
  Junctions() = default;
  Junctions(const TokenStrings& tokens, std::span<const Merge> merges);

  // Where no merge joins two characters, a piece can be cut and its fragments merged apart.
  // Fragments are short and recur, where a Chinese clause does neither. Writes the ends of the
  // first fragments of `text`, at least one, and returns their count.
  std::size_t find_cuts(std::string_view text, std::span<std::size_t> ends) const;

  // Whether some merge might join a part of a character across the boundary at `at`. Where none
  // does on either side, a character's bytes merge with each other before anything else.
  bool may_split_character(std::string_view text, std::size_t at) const;

 private:
  bool contains(std::uint64_t key) const;
  void insert(std::uint64_t key);

  // One bit for each hashed key. A collision only forgoes a shortcut.
  std::vector<std::uint64_t> bits_;
};

}  // namespace baton::tokenizer
