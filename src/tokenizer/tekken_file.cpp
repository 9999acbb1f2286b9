// Mistral's tekken.json: tiktoken's ranks, which follow a block of ids kept for special tokens.

#include "baton/base/base64.h"
#include "baton/base/file.h"

#include "readers.h"
#include "vocabulary_files.h"

namespace baton::tokenizer {
namespace {

// The slots take memory whether or not the file names them. Mistral has 1,000.
constexpr TokenId kMaxSpecialSlots = 1 << 16;

// Files up to version 7 leave these to Mistral's library.
constexpr auto kEarlySpecialTokens = std::to_array<std::string_view>({"<unk>",
                                                                      "<s>",
                                                                      "</s>",
                                                                      "[INST]",
                                                                      "[/INST]",
                                                                      "[AVAILABLE_TOOLS]",
                                                                      "[/AVAILABLE_TOOLS]",
                                                                      "[TOOL_RESULTS]",
                                                                      "[/TOOL_RESULTS]",
                                                                      "[TOOL_CALLS]",
                                                                      "[IMG]",
                                                                      "<pad>",
                                                                      "[IMG_BREAK]",
                                                                      "[IMG_END]",
                                                                      "[PREFIX]",
                                                                      "[MIDDLE]",
                                                                      "[SUFFIX]",
                                                                      "[SYSTEM_PROMPT]",
                                                                      "[/SYSTEM_PROMPT]",
                                                                      "[TOOL_CONTENT]"});

std::vector<AddedToken> read_tekken_specials(const JsonFields& file, TokenId count) {
  const bool is_listed = file["special_tokens"].is_set();
  std::vector<AddedToken> tokens;
  tokens.reserve(count);
  for (TokenId id = 0; id < count; ++id) {
    const bool is_early = !is_listed && std::cmp_less(id, kEarlySpecialTokens.size());
    tokens.push_back({.id = id,
                      .content = is_early ? std::string(kEarlySpecialTokens.at(id))
                                          : fmt::format("<SPECIAL_{}>", id),
                      .special = true});
  }
  file.for_each_object("special_tokens", [&](const JsonFields& entry) {
    tokens[entry.required_integer("rank", 0, count - 1)].content =
        entry.required_string("token_str");
  });
  return tokens;
}

// The file ranks more tokens than the model uses.
Vocabulary read_tekken_ranks(const JsonFields& file, TokenId first_id, TokenId end_id) {
  const std::vector<Json> entries = file.array("vocab");
  if (std::cmp_less(entries.size(), end_id - first_id))
    file.reject("vocab", "has fewer tokens than 'config.default_vocab_size' needs");
  TokenStrings tokens;
  for (TokenId rank = 0; rank < end_id - first_id; ++rank) {
    const std::string token =
        decode_base64(entries[rank]["token_bytes"].string().value_or("")).value_or("");
    if (token.empty() || entries[rank]["rank"].integer() != rank) {
      file.reject("vocab",
                  fmt::format("entry {} must have that rank, and token_bytes in base64", rank));
    }
    tokens.set(first_id + rank, token);
  }
  return Vocabulary(std::move(tokens));
}

}  // namespace

Pipeline read_tekken(const std::filesystem::path& path, TokenizerConfig& config) {
  Pipeline pipeline;
  read_json_file(path, [&](const JsonFields& file) {
    const JsonFields sizes = file.required_object("config");
    const auto size =
        static_cast<TokenId>(sizes.required_integer("default_vocab_size", 1, kMaxTokenId));
    const auto specials = static_cast<TokenId>(sizes.required_integer(
        "default_num_special_tokens", 0, std::min(size - 1, kMaxSpecialSlots)));
    const Vocabulary ranks = read_tekken_ranks(file, specials, size);
    const Vocabulary spellings = spell(ranks.tokens());
    config.name_by_default("bos_token", "<s>");
    config.name_by_default("eos_token", "</s>");
    pipeline = make_tiktoken_pipeline(
        isolate_matches(sizes.required_string("pattern")), ranks, spellings,
        config.merge_added_tokens(read_tekken_specials(file, specials), spellings));
  });
  config.set_bos_and_eos(pipeline, true);
  return pipeline;
}

}  // namespace baton::tokenizer
