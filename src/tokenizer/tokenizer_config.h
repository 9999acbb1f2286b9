#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "baton/base/json_fields.h"

#include "pipeline.h"

namespace baton::tokenizer {

// What the files beside a vocabulary say about it: tokenizer_config.json, special_tokens_map.json,
// added_tokens.json and config.json. Any of them may be absent.
struct TokenizerConfig {
  // What becomes of a listed token whose id belongs to another token.
  enum class OnClash { take_next_id, rename };

  // Throws a Failure that names the file.
  static TokenizerConfig load(const std::filesystem::path& model_dir);

  // The added tokens of a vocabulary's `own` file, together with those that are listed or named
  // here.
  std::vector<AddedToken> merge_added_tokens(std::vector<AddedToken> own,
                                             const Vocabulary& vocabulary,
                                             OnClash on_clash = OnClash::take_next_id) const;
  // Does nothing if the files have that name, even as null.
  void name_by_default(const std::string& name, std::string_view spelling);
  // For files that have no post-processor. The pipeline's tokens must be set.
  void set_bos_and_eos(Pipeline& pipeline, bool adds_bos_by_default) const;

  std::map<TokenId, AddedToken> listed;
  bool has_token_list = false;                             // `listed` is from added_tokens_decoder
  std::map<std::string, std::optional<AddedToken>> named;  // by names such as bos_token
  std::vector<AddedToken> unnamed;                         // the other special tokens

  std::string class_name;  // without "Fast", and empty for a generic class
  bool is_code = false;    // the class comes with the model
  std::string model_type;
  std::optional<std::int64_t> model_vocab_size;
  std::optional<std::string> split_regex;
  std::optional<bool> add_bos_token;
  std::optional<bool> add_eos_token;
  std::optional<bool> add_prefix_space;
  std::optional<bool> legacy;
};

// An object with `content` and flags, as all of these files and tokenizer.json write it.
AddedToken read_added_token(const JsonFields& fields, TokenId id);

}  // namespace baton::tokenizer
