#include "baton/tokenizer/tokenizer.h"

#include "baton/tokenizer/stream_decoder.h"

#include "encoder.h"

namespace baton::tokenizer {
namespace {

Pipeline read_model(const std::filesystem::path& model_dir) {
  const std::filesystem::path json = model_dir / "tokenizer.json";
  const std::filesystem::path ranks = model_dir / "tiktoken.model";
  std::error_code ignored;  // Reading the file reports it.
  if (!exists(json, ignored) && exists(ranks, ignored)) {
    return read_tiktoken(ranks, model_dir / "tokenizer_config.json");
  }
  return read_tokenizer_json(json);
}

}  // namespace

Result<Tokenizer> Tokenizer::load(const std::filesystem::path& model_dir) {
  return catching([&] { return Tokenizer(std::make_unique<EncoderPool>(read_model(model_dir))); });
}

Tokenizer::Tokenizer(std::unique_ptr<EncoderPool> encoders) : encoders_(std::move(encoders)) {}
Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

std::vector<std::string_view> Tokenizer::choose_control_tokens(
    const std::function<bool(std::string_view)>& is_control) {
  Pipeline& pipeline = encoders_->pipeline();
  std::vector<std::string_view> spellings;
  for (AddedTokenMatcher* matcher : {&pipeline.raw_tokens, &pipeline.normalized_tokens}) {
    for (AddedToken& token : matcher->tokens()) {
      token.is_control = token.special || is_control(spelling(token.id));
      if (token.is_control) spellings.push_back(spelling(token.id));
    }
  }
  return spellings;
}

Result<std::vector<TokenId>> Tokenizer::encode(std::string_view text,
                                               std::span<const ByteRange> plain) const {
  return encoders_->encode({text, plain}, &Encoder::encode);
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

std::string_view Tokenizer::spelling(TokenId id) const {
  return encoders_->pipeline().vocabulary.tokens()[id];
}

std::string_view Tokenizer::bytes(TokenId id) const {
  return encoders_->pipeline().decoder.texts[id];
}

bool Tokenizer::is_special(TokenId id) const {
  return id >= 0 && std::cmp_less(id, size()) && encoders_->pipeline().special[id];
}

std::size_t Tokenizer::size() const {
  return encoders_->pipeline().special.size();
}

}  // namespace baton::tokenizer
