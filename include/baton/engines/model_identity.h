#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "baton/base/ids.h"

// Whether a worker runs the model whose files baton has. What either side does not tell is no
// cause, since keeping a right worker out is worse than letting a wrong one in.
namespace baton::engines {

// What a worker is asked to tokenize. Every normalizer leaves small letters alone, and the rarer
// words reach the high ids, where related vocabularies part.
inline constexpr std::string_view kVocabularySample =
    "the router asks each worker to tokenize this sentence and compares vocabularies using "
    "uncommon words such as photosynthesis quarantine saxophone archipelago and kubernetes";

struct ReportedModel {
  std::string type;
  std::vector<std::string> architectures;
  std::vector<TokenId> sample_ids;

  bool operator==(const ReportedModel&) const = default;
};

struct ExpectedModel {
  // To be called for each token of the vocabulary.
  void note_token(TokenId id, std::string_view bytes);
  // Whether these ids spell the sample. Two tokenizers of one vocabulary may cut it otherwise, drop
  // its spaces, or put special tokens around it.
  bool is_spelled_by(const std::vector<TokenId>& ids) const;

  std::string type;
  std::string text_type;  // of the language model inside a multimodal one
  std::vector<std::string> architectures;
  std::map<TokenId, std::string> pieces;  // the tokens that occur in the sample, less their spaces

  bool operator==(const ExpectedModel&) const = default;
};

// What shows that the worker runs another model, if anything does.
std::optional<std::string> find_difference(const ExpectedModel& ours, const ReportedModel& theirs);

}  // namespace baton::engines
