#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "pipeline.h"

// What the readers of several kinds of file have in common.
namespace baton::tokenizer {

// Takes the next line off `content`, without the white space at its ends.
std::string_view take_line(std::string_view& content);

// From an object of tokens and their ids. An error calls that `subject`.
Vocabulary read_ids(Json object, std::string_view subject);

// Any two tokens that join to a third merge, with the id of that one as the rank.
std::vector<Merge> derive_merges(const Vocabulary& ranks);

// In the byte alphabet.
Vocabulary spell(const TokenStrings& tokens);

// What tiktoken runs. `ranks` has the tokens as bytes, and `spellings` has them spelled.
Pipeline make_tiktoken_pipeline(SplitStep split, const Vocabulary& ranks,
                                const Vocabulary& spellings, std::vector<AddedToken> added);

}  // namespace baton::tokenizer
