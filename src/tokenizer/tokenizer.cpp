#include "baton/tokenizer/tokenizer.h"

#include "baton/base/budget.h"
#include "baton/base/file.h"
#include "baton/tokenizer/files.h"
#include "baton/tokenizer/stream_decoder.h"

#include "encoder.h"
#include "readers.h"

namespace baton::tokenizer {
namespace {

Pipeline read_tokenizer_file(const std::filesystem::path& path, TokenizerConfig& config) {
  if (path.filename() == "tokenizer.json") return read_tokenizer_json(path, config);
  if (path.filename() == "tekken.json") return read_tekken(path, config);
  if (path.filename() == "vocab.json") return read_vocab_and_merges(path, config);
  const std::string content = value_or_throw(read_file(path));
  // That byte is the tag of a SentencePiece model's first piece.
  if (path.filename() != "tiktoken.model" && content.starts_with('\x0a'))
    return read_sentencepiece(path, content, config);
  return read_tiktoken(path, content, config);
}

Pipeline read_model(const std::filesystem::path& model_dir) {
  const auto path = find_tokenizer_file(model_dir);
  if (!path) {
    throw_invalid("{} has no tokenizer: none of {} is there", model_dir.string(),
                  comma_list(std::span(kTokenizerFiles).first(5)));
  }
  TokenizerConfig config = TokenizerConfig::load(model_dir);
  Pipeline pipeline = read_tokenizer_file(*path, config);
  for (const auto& [name, token] : config.named) {
    if (token) pipeline.named_tokens[name] = token->content;
  }
  if (!pipeline.unsupported.empty()) pipeline.unsupported.insert(0, path->string() + ": ");
  return pipeline;
}

}  // namespace

std::optional<std::filesystem::path> find_tokenizer_file(const std::filesystem::path& model_dir) {
  for (const std::string_view name : kTokenizerFiles) {
    if (is_present(model_dir / name)) return model_dir / name;
  }
  return std::nullopt;
}

Result<Tokenizer> Tokenizer::load(const std::filesystem::path& model_dir) {
  Result<Tokenizer> tokenizer = load_any(model_dir);
  if (!tokenizer || tokenizer->unsupported().empty()) return tokenizer;
  return fail(ErrorKind::invalid, "{}", tokenizer->unsupported());
}

Result<Tokenizer> Tokenizer::load_any(const std::filesystem::path& model_dir) {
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
  const Prompt prompt{text, plain};
  return catching([&] {
    std::vector<TokenId> ids = encoders_->encode(prompt, encoders_->split(prompt));
    Budget::take_memory(ids.size(), sizeof(TokenId));
    return ids;
  });
}

PromptIds Tokenizer::with_special_tokens(const PromptIds& ids) const {
  const Pipeline& pipeline = encoders_->pipeline();
  PromptIds whole(pipeline.ids_before);
  whole.append(ids);
  whole.append(pipeline.ids_after);
  return whole;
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

const std::map<std::string, std::string>& Tokenizer::named_tokens() const {
  return encoders_->pipeline().named_tokens;
}

const std::string& Tokenizer::unsupported() const {
  return encoders_->pipeline().unsupported;
}

}  // namespace baton::tokenizer
