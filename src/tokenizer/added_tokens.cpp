#include "added_tokens.h"

#include <algorithm>

#include "baton/base/budget.h"

#include "unicode.h"
#include "utf8.h"

namespace baton::tokenizer {
namespace {

bool touches_word(std::string_view text, ByteRange match) {
  static const CodeSet word(ranges_of(CharacterSet::word));
  const auto is_word = [&](std::size_t at) { return word.contains(character_at(text, at).code); };
  return (match.begin > 0 && is_word(previous_start(text, match.begin))) ||
         (match.end < text.size() && is_word(match.end));
}

// How many bytes from `at` on are outside `plain`, whose ranges before `at` are dropped.
std::size_t bytes_until_plain(std::span<const ByteRange>& plain, std::size_t at) {
  while (!plain.empty() && plain[0].end <= std::max(at, plain[0].begin)) plain = plain.subspan(1);
  if (plain.empty()) return std::string_view::npos;
  return std::max(plain[0].begin, at) - at;
}

std::optional<std::size_t> find_lookahead(std::span<const AddedToken> tokens) {
  constexpr std::size_t kLongestCharacter = 4;
  std::size_t longest = 0;
  bool one_begins_with_space = false;
  for (const AddedToken& token : tokens) {
    longest = std::max(longest, token.content.size());
    one_begins_with_space = one_begins_with_space || spaces().skip(token.content, 0) > 0;
  }
  if (one_begins_with_space && std::ranges::any_of(tokens, &AddedToken::rstrip))
    return std::nullopt;
  return longest + kLongestCharacter;
}

}  // namespace

AddedTokenMatcher::AddedTokenMatcher(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  std::erase_if(tokens_, [](const AddedToken& token) { return token.content.empty(); });
  std::ranges::sort(tokens_, {}, &AddedToken::content);
  if (!tokens_.empty()) root_ = build_node(tokens_, 0);
  for (const AddedToken& token : tokens_) starts_token_[byte_at(token.content, 0)] = true;
  lookahead_ = find_lookahead(tokens_);
}

// The tokens agree in their first `depth` bytes.
AddedTokenMatcher::Node AddedTokenMatcher::build_node(std::span<const AddedToken> sorted,
                                                      std::size_t depth) const {
  const std::string& first = sorted.front().content;
  const std::size_t shared =
      std::ranges::mismatch(first, sorted.back().content).in1 - first.begin();
  Node node{.label = first.substr(depth, shared - depth)};
  if (first.size() == shared) node.token = static_cast<int>(sorted.data() - tokens_.data());
  while (!sorted.empty() && sorted.front().content.size() == shared) sorted = sorted.subspan(1);
  while (!sorted.empty()) {
    const char byte = sorted.front().content[shared];
    std::size_t count = 1;
    while (count < sorted.size() && sorted[count].content[shared] == byte) ++count;
    node.child_bytes += byte;
    node.children.push_back(build_node(sorted.first(count), shared));
    sorted = sorted.subspan(count);
  }
  return node;
}

std::size_t AddedTokenMatcher::find_candidate(std::string_view text, std::size_t at) const {
  if (!root_.label.empty()) return std::min(text.find(root_.label[0], at), text.size());
  while (at < text.size() && !starts_token_[byte_at(text, at)]) ++at;
  return at;
}

const AddedToken* AddedTokenMatcher::longest_prefix(std::string_view text,
                                                    std::size_t max_control_size) const {
  const AddedToken* longest = nullptr;
  // Labels and lists of children are short: plain loops beat calls to memcmp and memchr.
  for (const Node* node = &root_;
       std::ranges::mismatch(node->label, text).in1 == node->label.end();) {
    text.remove_prefix(node->label.size());
    if (node->token >= 0) {
      const AddedToken& token = tokens_[node->token];
      if (!token.is_control || token.content.size() <= max_control_size) longest = &token;
    }
    if (text.empty()) break;
    const auto child = std::ranges::find(node->child_bytes, text[0]);
    if (child == node->child_bytes.end()) break;
    node = &node->children[child - node->child_bytes.begin()];
  }
  return longest;
}

std::vector<Segment> AddedTokenMatcher::split(std::string_view text,
                                              std::span<const ByteRange> plain,
                                              std::size_t from) const {
  std::vector<Segment> segments;
  std::size_t done = from;     // where the last token ended, with what it swallowed
  std::size_t spaces_end = 0;  // kept so that no run of spaces is walked twice
  for (std::size_t at = from; !empty() && (at = find_candidate(text, at)) < text.size();) {
    const AddedToken* token = longest_prefix(text.substr(at), bytes_until_plain(plain, at));
    if (token == nullptr) {
      ++at;
      continue;
    }
    ByteRange match{at, at + token->content.size()};
    at = match.end;
    if (token->single_word && touches_word(text, match)) continue;
    const std::size_t text_size = std::max(match.begin, done) - done;
    if (token->lstrip) match.begin = done + spaces().skip_back(text.substr(done, text_size));
    if (token->rstrip) match.end = spaces_end = spaces().skip(text, std::max(at, spaces_end));
    if (match.begin >= match.end) continue;
    Budget::spend(2);
    Budget::take_memory(2 * sizeof(Segment));
    segments.push_back({{done, std::max(match.begin, done)}, token->id});
    done = match.end;
  }
  if (done < text.size()) segments.push_back({{done, text.size()}});
  return segments;
}

}  // namespace baton::tokenizer
