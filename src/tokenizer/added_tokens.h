#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "baton/base/text.h"

#include "vocabulary.h"

namespace baton::tokenizer {

struct AddedToken {
  TokenId id = 0;
  std::string content;
  bool special = false;
  bool is_control = special;  // is not matched in users' text
  bool normalized = false;    // is looked for after normalizing, and not before
  bool single_word = false;   // does not match next to a word character
  bool lstrip = false;        // swallows the white space before it
  bool rstrip = false;        // and after it
};

// A stretch of ordinary text, perhaps empty, and the added token after it, if there is one.
struct Segment {
  ByteRange text;
  TokenId token = kNoToken;
};

// Finds added tokens in a text: the leftmost first, and of those the longest.
class AddedTokenMatcher {
 public:
  AddedTokenMatcher() = default;
  explicit AddedTokenMatcher(std::vector<AddedToken> tokens);

  bool empty() const { return tokens_.empty(); }
  std::span<AddedToken> tokens() { return tokens_; }

  // Control tokens do not match where they overlap one of the sorted ranges `plain`.
  // `from` is where a segment of the whole text begins, and the character before it is there too.
  std::vector<Segment> split(std::string_view text, std::span<const ByteRange> plain,
                             std::size_t from = 0) const;
  // The segments before a place depend on at most this many bytes after it. Nothing if a token may
  // lie in the space that another swallows, since `split` could then not begin in the middle.
  std::optional<std::size_t> lookahead() const { return lookahead_; }

 private:
  // A node of a trie whose edges are labelled with whole strings.
  struct Node {
    std::string label;
    int token = -1;           // the index of the token that ends here
    std::string child_bytes;  // the first byte of each child's label
    std::vector<Node> children;
  };

  Node build_node(std::span<const AddedToken> sorted, std::size_t depth) const;
  std::size_t find_candidate(std::string_view text, std::size_t at) const;
  const AddedToken* longest_prefix(std::string_view text, std::size_t max_control_size) const;

  std::vector<AddedToken> tokens_;  // sorted by content
  Node root_;
  std::array<bool, 256> starts_token_{};
  std::optional<std::size_t> lookahead_;
};

}  // namespace baton::tokenizer
