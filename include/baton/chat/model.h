#pragma once

#include <ctime>
#include <memory>

#include "baton/chat/conversation.h"
#include "baton/chat/prompt_options.h"
#include "baton/chat/prompt_text.h"
#include "baton/generation/model_config.h"
#include "baton/tokenizer/prefix_cache.h"

namespace baton::chat {

class PromptFormat;

// The text side of a model: all of its files but the weights. Safe to use from many threads.
// What cannot be loaded, rendered or encoded throws a Failure that names the cause.
class Model {
 public:
  Model(const std::filesystem::path& model_dir, const PromptOptions& options);
  ~Model();

  PromptText render(const Conversation& conversation, const std::tm& now) const;

  // These add no token of their own, and reuse the work for earlier prompts of the same salt.
  std::vector<TokenId> encode(const PromptText& prompt, std::string_view salt) const;
  // Every special token in `text` counts.
  std::vector<TokenId> encode_raw(std::string_view text, std::string_view salt) const;

  const tokenizer::Tokenizer& tokenizer() const { return tokenizer_; }
  const generation::ModelConfig& config() const { return config_; }
  // The bound on token ids that clients send.
  std::size_t vocab_size() const { return config_.vocab_size.value_or(tokenizer_.size()); }
  tokenizer::PrefixCache::Stats cache_stats() const { return cache_.stats(); }

 private:
  void add_end_token(std::string_view spelling);

  tokenizer::Tokenizer tokenizer_;
  mutable tokenizer::PrefixCache cache_;
  generation::ModelConfig config_;
  std::unique_ptr<const PromptFormat> format_;  // null for a base model, which has no template
};

// A Jinja file's source. It must be UTF-8.
std::string read_template_file(const std::filesystem::path& path);

}  // namespace baton::chat
