#include "vocabulary_files.h"

#include "byte_alphabet.h"

namespace baton::tokenizer {

std::string_view take_line(std::string_view& content) {
  const std::string_view line = content.substr(0, content.find_first_of("\r\n"));
  content.remove_prefix(line.size());
  if (content.starts_with('\r')) content.remove_prefix(1);
  if (content.starts_with('\n')) content.remove_prefix(1);
  return trimmed(line);
}

Vocabulary read_ids(Json object, std::string_view subject) {
  TokenStrings tokens;
  for (const auto& [token, value] : object.members()) {
    const auto id = value.unsigned_integer();
    if (!id || *id > kMaxTokenId || !tokens[static_cast<TokenId>(*id)].empty()) {
      throw_invalid("{} must give '{}' an id of its own from 0 to {}", subject, excerpt(token),
                    kMaxTokenId);
    }
    tokens.set(static_cast<TokenId>(*id), token);
  }
  return Vocabulary(std::move(tokens));
}

std::vector<Merge> derive_merges(const Vocabulary& ranks) {
  std::vector<Merge> merges;
  for (TokenId id = 0; id < ranks.tokens().size(); ++id) {
    const std::string_view token = ranks.tokens()[id];
    for (std::size_t cut = 1; cut < token.size(); ++cut) {
      const auto left = ranks.find(token.substr(0, cut));
      const auto right = left ? ranks.find(token.substr(cut)) : std::nullopt;
      if (right) merges.push_back({*left, *right, id, static_cast<std::uint32_t>(id)});
    }
  }
  return merges;
}

Vocabulary spell(const TokenStrings& tokens) {
  TokenStrings spellings;
  for (TokenId id = 0; id < tokens.size(); ++id) spellings.set(id, spell_bytes(tokens[id]));
  return Vocabulary(std::move(spellings));
}

Pipeline make_tiktoken_pipeline(SplitStep split, const Vocabulary& ranks,
                                const Vocabulary& spellings, std::vector<AddedToken> added) {
  Pipeline pipeline{
      .pre_tokenizer = {.steps = {std::move(split)}, .byte_level = true},
      .model = Bpe(spellings, derive_merges(ranks), {.byte_level = true, .ignore_merges = true})};
  pipeline.decoder = byte_level_decoder(pipeline.set_tokens(spellings.tokens(), std::move(added)));
  return pipeline;
}

}  // namespace baton::tokenizer
