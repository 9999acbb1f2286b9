#include <map>

#include <openssl/evp.h>

#include "baton/base/file.h"
#include "baton/base/json_fields.h"
#include "baton/base/text.h"

#include "byte_alphabet.h"
#include "pipeline.h"
#include "scan_rules.h"

namespace baton::tokenizer {
namespace {

// Kimi's code names this many ids after the ranks, whether or not the config lists them.
constexpr TokenId kReservedTokens = 256;

// Empty if `text` is not base64.
std::string decode_base64(std::string_view text) {
  std::string bytes(text.size(), '\0');
  const int padded_size = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                          reinterpret_cast<const unsigned char*>(text.data()),
                                          static_cast<int>(text.size()));
  const int padding = static_cast<int>(text.size() - text.find_last_not_of('=') - 1);
  bytes.resize(std::max(padded_size - padding, 0));
  return bytes;
}

// Each line is a token in base64 and its rank, which is also its id.
Vocabulary read_ranks(std::string_view content) {
  TokenStrings tokens;
  for (std::size_t number = 1; !content.empty(); ++number) {
    std::string_view line = content.substr(0, content.find('\n'));
    content.remove_prefix(std::min(line.size() + 1, content.size()));
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (line.empty()) continue;
    const std::size_t space = line.find(' ');
    const std::string token = decode_base64(line.substr(0, space));
    const auto rank = parse_whole<TokenId>(line.substr(space + 1));
    if (space == std::string_view::npos || token.empty() || !rank || !tokens[*rank].empty()) {
      throw_invalid("line {} must be a token in base64 and a rank of its own", number);
    }
    tokens.set(*rank, token);
  }
  if (tokens.size() == 0) throw_invalid("there are no tokens");
  return Vocabulary(std::move(tokens));
}

// Any two tokens that join to a third merge, with the rank of that one.
std::vector<Merge> derive_merges(const Vocabulary& ranks) {
  std::vector<Merge> merges;
  for (TokenId id = 0; id < ranks.tokens().size(); ++id) {
    const std::string_view token = ranks.tokens()[id];
    for (std::size_t cut = 1; cut < token.size(); ++cut) {
      const auto left = ranks.find(token.substr(0, cut));
      const auto right = left ? ranks.find(token.substr(cut)) : std::nullopt;
      if (right) merges.push_back({*left, *right, id, static_cast<std::uint32_t>(id)});
    }
  }
  return merges;
}

Vocabulary spell(const TokenStrings& tokens) {
  TokenStrings spellings;
  for (TokenId id = 0; id < tokens.size(); ++id) spellings.set(id, spell_bytes(tokens[id]));
  return Vocabulary(std::move(spellings));
}

// tiktoken matches these literally, so their other flags have no effect.
std::vector<AddedToken> read_added_tokens(const Json& config, TokenId first_id) {
  std::map<TokenId, AddedToken> by_id;
  for (TokenId id = first_id; id < first_id + kReservedTokens; ++id) {
    by_id[id] = {.id = id, .content = fmt::format("<|reserved_token_{}|>", id), .special = true};
  }
  const Json listed = config["added_tokens_decoder"];
  if (!listed.is_object()) throw_invalid("'added_tokens_decoder' must be an object");
  for (const auto& [key, value] : listed.members()) {
    const JsonFields fields(value, fmt::format("added_tokens_decoder.{}", key));
    const auto id = parse_whole<TokenId>(key);
    if (!id || *id < first_id || *id > kMaxTokenId) {
      throw_invalid("'added_tokens_decoder' has '{}', which is no id after the ranks",
                    excerpt(key));
    }
    by_id[*id] = {.id = *id,
                  .content = std::string(fields.required_string("content")),
                  .special = fields.boolean("special").value_or(false)};
  }
  std::vector<AddedToken> tokens;
  tokens.reserve(by_id.size());
  for (auto& entry : by_id) tokens.push_back(std::move(entry.second));
  return tokens;
}

}  // namespace

Pipeline read_tiktoken(const std::filesystem::path& ranks_path,
                       const std::filesystem::path& config_path) {
  const std::string content = value_or_throw(read_file(ranks_path));
  const Vocabulary ranks = naming_file(ranks_path, [&] { return read_ranks(content); });
  JsonParser parser;
  const Json config = value_or_throw(parser.parse_file(config_path));
  std::vector<AddedToken> added =
      naming_file(config_path, [&] { return read_added_tokens(config, ranks.tokens().size()); });

  const Vocabulary spellings = spell(ranks.tokens());
  Pipeline pipeline{
      .pre_tokenizer = {.steps = {scan(kKimiRules)}, .byte_level = true},
      .model = Bpe(spellings, derive_merges(ranks), {.byte_level = true, .ignore_merges = true})};
  pipeline.decoder = byte_level_decoder(pipeline.set_tokens(spellings.tokens(), std::move(added)));
  return pipeline;
}

}  // namespace baton::tokenizer
