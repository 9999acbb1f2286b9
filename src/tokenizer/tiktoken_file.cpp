// A rank file, as tiktoken writes it. It has neither the added tokens nor the split pattern.

#include "baton/base/base64.h"
#include "baton/base/file.h"

#include "readers.h"
#include "vocabulary_files.h"

namespace baton::tokenizer {
namespace {

// Kimi's code names this many ids after the ranks, whether or not the config lists them.
constexpr TokenId kReservedTokens = 256;

// Each line is a token in base64 and its rank, which is also its id.
Vocabulary read_ranks(std::string_view content) {
  TokenStrings tokens;
  content = without_byte_order_mark(content);
  for (std::size_t number = 1; !content.empty(); ++number) {
    const std::string_view line = take_line(content);
    if (line.empty()) continue;
    const std::size_t space = line.find(' ');
    const std::string token = decode_base64(line.substr(0, space)).value_or("");
    const auto rank = parse_whole<TokenId>(line.substr(space + 1));
    if (space == std::string_view::npos || token.empty() || !rank || !tokens[*rank].empty()) {
      throw_invalid("line {} must be a token in base64 and a rank of its own", number);
    }
    tokens.set(*rank, token);
  }
  if (tokens.size() == 0) throw_invalid("there are no tokens");
  return Vocabulary(std::move(tokens));
}

// tiktoken matches these literally, so their other flags have no effect.
std::vector<AddedToken> tokens_after_ranks(const TokenizerConfig& config, TokenId first_id,
                                           TokenId reserved) {
  if (!config.has_token_list && config.listed.empty())
    throw_invalid("'added_tokens_decoder' must list the special tokens of a rank file");
  std::map<TokenId, AddedToken> by_id;
  for (TokenId id = first_id; id < first_id + reserved; ++id) {
    by_id[id] = {.id = id, .content = fmt::format("<|reserved_token_{}|>", id), .special = true};
  }
  for (const auto& [id, token] : config.listed) {
    if (id < first_id)
      throw_invalid("'added_tokens_decoder' has '{}', which is no id after the ranks", id);
    by_id[id] = {.id = id, .content = token.content, .special = token.special};
  }
  std::vector<AddedToken> tokens;
  tokens.reserve(by_id.size());
  for (auto& entry : by_id) tokens.push_back(std::move(entry.second));
  return tokens;
}

}  // namespace

Pipeline read_tiktoken(const std::filesystem::path& path, std::string_view content,
                       const TokenizerConfig& config) {
  const Vocabulary ranks = naming_file(path, [&] { return read_ranks(content); });
  const TokenId count = ranks.tokens().size();
  if (!config.listed.empty() && config.listed.begin()->first >= count + kReservedTokens) {
    throw_invalid("{}: it is cut short: it has {} ranks, and the added tokens begin at {}",
                  path.string(), count, config.listed.begin()->first);
  }
  const bool is_kimis = path.filename() == "tiktoken.model";
  std::vector<AddedToken> added = naming_file(path.parent_path() / "tokenizer_config.json", [&] {
    return tokens_after_ranks(config, count, is_kimis ? kReservedTokens : 0);
  });
  const Vocabulary spellings = spell(ranks.tokens());
  if (is_kimis) return make_tiktoken_pipeline(scan(kKimiRules), ranks, spellings, std::move(added));
  if (config.is_code) {
    return Pipeline::of_unsupported("its split pattern is in the model's own Python code",
                                    spellings.tokens(), std::move(added));
  }
  // `transformers` takes Llama 3's pattern for any other rank file.
  Pipeline pipeline =
      make_tiktoken_pipeline(scan({.max_digits = 3}), ranks, spellings, std::move(added));
  config.set_bos_and_eos(pipeline, false);
  return pipeline;
}

}  // namespace baton::tokenizer
