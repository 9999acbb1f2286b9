#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "baton/base/json_fields.h"

#include "piece_sink.h"
#include "scan_rules.h"

namespace baton::tokenizer {

// Splits `text`, which is not empty. `starts_prompt` says that nothing came before it.
using SplitStep = std::function<void(std::string_view text, bool starts_prompt, PieceSink& out)>;

// The `pre_tokenizer` of a tokenizer.json. Each step splits the pieces of the one before.
struct PreTokenizer {
  // Whether its first step is one of the known patterns.
  bool begins_with_scan() const;

  std::vector<SplitStep> steps;
  // The last step would spell its pieces in the byte alphabet. That is left undone, and the model
  // works on the bytes themselves.
  bool byte_level = false;
};

PreTokenizer read_pre_tokenizer(const JsonFields& file);

SplitStep scan(const ScanRules& rules);
// Each match of `regex` is a piece, and so is the text between two.
SplitStep isolate_matches(std::string_view regex);

// Whether a Metaspace component puts its marker in front of a text.
enum class PrependScheme { never, first, always };
PrependScheme read_prepend_scheme(const JsonFields& metaspace);

}  // namespace baton::tokenizer
