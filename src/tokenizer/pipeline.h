#pragma once

#include <map>
#include <vector>

#include "added_tokens.h"
#include "bpe.h"
#include "decoder.h"
#include "normalizer.h"
#include "pre_tokenizer.h"
#include "vocabulary.h"
#include "word_model.h"

namespace baton::tokenizer {

// Everything that a tokenizer's files say, in the order that a text meets it. Never changes once
// it is in use.
struct Pipeline {
  static Pipeline of_unsupported(std::string cause, TokenStrings tokens,
                                 std::vector<AddedToken> added);

  // Lays the added tokens over the model's `tokens`. The normalizer must be set by now. Returns
  // what the decoder starts from, where added tokens are spelled as they are matched.
  TokenStrings set_tokens(TokenStrings tokens, std::vector<AddedToken> added);

  AddedTokenMatcher raw_tokens;
  Normalizer normalizer;
  AddedTokenMatcher normalized_tokens;
  PreTokenizer pre_tokenizer;
  Bpe model;
  WordModel word_model;             // in its place, if it is set
  std::vector<TokenId> ids_before;  // what the post-processor adds
  std::vector<TokenId> ids_after;

  Vocabulary vocabulary;      // as the file spells it, added tokens included
  std::vector<bool> special;  // by id
  Decoder decoder;

  std::map<std::string, std::string> named_tokens;
  std::string unsupported;  // if it says anything, only the tokens are set
};

}  // namespace baton::tokenizer
