#pragma once

#include <ctime>
#include <filesystem>
#include <memory>
#include <optional>

#include "baton/chat/chat_template.h"
#include "baton/generation/model_config.h"
#include "baton/tokenizer/tokenizer.h"

namespace baton::chat {

// The text side of a model: all of its files but the weights. Safe to use from many threads.
class Model {
 public:
  // Throws a Failure that names the file at fault.
  explicit Model(const std::filesystem::path& model_dir);

  Result<std::vector<TokenId>> encode_chat(const Conversation& conversation,
                                           const std::tm& now) const;
  // A raw prompt: control tokens in it count, and the tokenizer adds its own, such as BOS.
  Result<std::vector<TokenId>> encode_text(std::string_view text) const;

  const tokenizer::Tokenizer& tokenizer() const { return tokenizer_; }
  const generation::ModelConfig& config() const { return config_; }
  // The bound on token ids that clients send.
  std::size_t vocab_size() const { return config_.vocab_size.value_or(tokenizer_.size()); }

 private:
  tokenizer::Tokenizer tokenizer_;
  generation::ModelConfig config_;
  std::optional<ChatTemplate> template_;  // a base model has none
};

}  // namespace baton::chat
