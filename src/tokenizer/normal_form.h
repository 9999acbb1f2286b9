#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "rewriter.h"
#include "unicode.h"

namespace baton::tokenizer {

// NFC, NFD, NFKC or NFKD. `tokenizers` normalizes by Unicode 9, so utf8proc is shown only the
// characters that had a part in normalization then; Unicode never changes the rules for those.
class NormalForm {
 public:
  NormalForm(bool composed, bool compatibility);

  void operator()(Rewriter& rewriter) const;

 private:
  std::size_t find_unstable(std::string_view text, std::size_t at) const;
  std::vector<std::int32_t> decompose(std::string_view text) const;
  std::string normalize(std::string_view text) const;

  bool composed_;
  bool compatibility_;
  CodeSet normalizable_;
  CodeSet unstable_;  // text without these is in normal form already
};

}  // namespace baton::tokenizer
