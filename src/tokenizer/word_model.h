#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "baton/base/json_fields.h"

#include "vocabulary.h"

// The models other than BPE, which embedding models have.
namespace baton::tokenizer {

// Appends the ids of one piece of the pre-tokenizer.
using WordModel = std::function<void(std::string_view word, std::vector<TokenId>& ids)>;

// Each reads the `model` of a tokenizer.json, whose tokens are `vocabulary`.
WordModel read_word_piece(const JsonFields& model, const Vocabulary& vocabulary);
WordModel read_unigram(const JsonFields& model, const Vocabulary& vocabulary);

}  // namespace baton::tokenizer
