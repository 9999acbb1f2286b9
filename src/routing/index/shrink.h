#pragma once

namespace baton::routing::trie {

// Gives back the memory of a hash table that has mostly emptied. A table that has just doubled is
// over 40 % full, so one whose size hovers is not rebuilt again and again.
template <class Table>
void shrink_if_sparse(Table& table) {
  constexpr auto kNotWorthIt = 64U;
  if (table.bucket_count() > kNotWorthIt && table.size() < table.bucket_count() / 4)
    table.rehash(0);
}

}  // namespace baton::routing::trie
