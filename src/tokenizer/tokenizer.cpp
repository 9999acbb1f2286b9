#include "baton/tokenizer/tokenizer.h"

#include "baton/tokenizer/stream_decoder.h"

#include "encoder.h"

namespace baton::tokenizer {

Result<Tokenizer> Tokenizer::load(const std::filesystem::path& model_dir) {
  return catching([&] {
    return Tokenizer(
        std::make_unique<EncoderPool>(read_tokenizer_json(model_dir / "tokenizer.json")));
  });
}

Tokenizer::Tokenizer(std::unique_ptr<EncoderPool> encoders) : encoders_(std::move(encoders)) {}
Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

Result<std::vector<TokenId>> Tokenizer::encode(std::string_view text,
                                               std::span<const ByteRange> plain) const {
  return encoders_->encode(text, plain, &Encoder::encode);
}

void Tokenizer::add_special_tokens(std::vector<TokenId>& ids) const {
  const Pipeline& pipeline = encoders_->pipeline();
  ids.insert(ids.begin(), pipeline.ids_before.begin(), pipeline.ids_before.end());
  ids.insert(ids.end(), pipeline.ids_after.begin(), pipeline.ids_after.end());
}

std::string Tokenizer::decode(std::span<const TokenId> ids, bool skip_special) const {
  StreamDecoder stream(*this, skip_special);
  std::string text;
  for (const TokenId id : ids) stream.push(id, text);
  stream.finish(text);
  return text;
}

std::optional<TokenId> Tokenizer::find(std::string_view token) const {
  return encoders_->pipeline().vocabulary.find(token);
}

bool Tokenizer::is_special(TokenId id) const {
  return id >= 0 && std::cmp_less(id, size()) && encoders_->pipeline().special[id];
}

std::size_t Tokenizer::size() const {
  return encoders_->pipeline().special.size();
}

}  // namespace baton::tokenizer
