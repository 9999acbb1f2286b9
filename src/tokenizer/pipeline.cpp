#include "pipeline.h"

namespace baton::tokenizer {

Pipeline Pipeline::of_unsupported(std::string cause, TokenStrings tokens,
                                  std::vector<AddedToken> added) {
  Pipeline pipeline{.unsupported = std::move(cause)};
  pipeline.decoder = byte_level_decoder(pipeline.set_tokens(std::move(tokens), std::move(added)));
  return pipeline;
}

TokenStrings Pipeline::set_tokens(TokenStrings tokens, std::vector<AddedToken> added) {
  for (const AddedToken& token : added) tokens.set(token.id, token.content);
  vocabulary = Vocabulary(tokens);
  special.resize(vocabulary.tokens().size());

  std::vector<AddedToken> raw;
  std::vector<AddedToken> normalized;
  for (AddedToken& token : added) {
    if (token.special) special[token.id] = true;
    if (token.normalized) {
      Rewriter rewriter(token.content);
      normalizer.apply(rewriter);
      token.content = std::string(rewriter.text());
      tokens.set(token.id, token.content);
    }
    (token.normalized ? normalized : raw).push_back(std::move(token));
  }
  raw_tokens = AddedTokenMatcher(std::move(raw));
  normalized_tokens = AddedTokenMatcher(std::move(normalized));
  return tokens;
}

}  // namespace baton::tokenizer
