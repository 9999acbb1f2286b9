#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "baton/base/error.h"
#include "baton/base/ids.h"
#include "baton/base/prompt_ids.h"
#include "baton/base/text.h"

namespace baton::tokenizer {

class EncoderPool;

// A tokenizer that gives the ids of Hugging Face's `tokenizers`. Const methods are safe from
// many threads at once. What refers to a tokenizer stays valid when the tokenizer is moved.
class Tokenizer {
 public:
  // Reads the first of `kTokenizerFiles` that is there, and the added tokens that the configs
  // beside it name. Errors name the file and the component.
  static Result<Tokenizer> load(const std::filesystem::path& model_dir);
  // Also takes a sound file of a kind that is not supported. Such a tokenizer knows only its size
  // and its added tokens, and must not encode or decode.
  static Result<Tokenizer> load_any(const std::filesystem::path& model_dir);

  Tokenizer(Tokenizer&&) noexcept;
  Tokenizer& operator=(Tokenizer&&) noexcept;
  ~Tokenizer();

  // The control tokens are at first the special ones. This adds the other added tokens whose
  // spelling `is_control` picks, and returns the spellings of all. Call it before anything is
  // encoded.
  std::vector<std::string_view> choose_control_tokens(
      const std::function<bool(std::string_view)>& is_control);

  // The ids of `text`, which is valid UTF-8, with nothing added. A control token that overlaps one
  // of the sorted, disjoint ranges `plain` is encoded as ordinary text; other added tokens still
  // match there. Fails only if a regex hits its limits.
  Result<std::vector<TokenId>> encode(std::string_view text,
                                      std::span<const ByteRange> plain = {}) const;
  // Adds what the post-processor puts around a single sequence, such as BOS.
  void add_special_tokens(std::vector<TokenId>& ids) const;
  PromptIds with_special_tokens(const PromptIds& ids) const;
  // An id with no token gives no text.
  std::string decode(std::span<const TokenId> ids, bool skip_special) const;

  // By its spelling in the file, added tokens included.
  std::optional<TokenId> find(std::string_view token) const;
  // The reverse of `find`. Empty for an id with no token.
  std::string_view spelling(TokenId id) const;
  // What a token adds in the middle of a text. That can be part of a character.
  std::string_view bytes(TokenId id) const;
  bool is_special(TokenId id) const;
  // The highest id plus one.
  std::size_t size() const;
  // Spellings by names such as bos_token.
  const std::map<std::string, std::string>& named_tokens() const;
  // What keeps it from encoding. Empty if nothing does.
  const std::string& unsupported() const;

 private:
  friend class PrefixCache;
  friend class StreamDecoder;

  explicit Tokenizer(std::unique_ptr<EncoderPool> encoders);

  std::unique_ptr<EncoderPool> encoders_;
};

}  // namespace baton::tokenizer
