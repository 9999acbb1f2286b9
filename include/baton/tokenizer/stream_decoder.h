#pragma once

#include <cstdint>
#include <string>

#include "baton/base/ids.h"
#include "baton/tokenizer/tokenizer.h"

namespace baton::tokenizer {

struct Pipeline;

// Turns ids into text one at a time. What it appends joins to the result of Tokenizer::decode.
class StreamDecoder {
 public:
  // With `continues_text` the ids follow earlier text, so a leading space is kept even if the
  // decoder strips one at the start. The tokenizer must outlive this.
  StreamDecoder(const Tokenizer& tokenizer, bool skip_special, bool continues_text = false);

  // Appends only whole, valid UTF-8.
  void push(TokenId id, std::string& out);
  // Appends what was held back.
  void finish(std::string& out);

 private:
  void release_held(std::string& out);
  void strip_start(std::size_t start, std::string& out);

  const Pipeline* pipeline_;
  std::string partial_;       // the first bytes of a character
  std::string fallback_run_;  // held to its end, since a later byte can spoil all of it
  std::uint32_t strips_left_;
  bool skip_special_;
  bool at_start_;
};

}  // namespace baton::tokenizer
