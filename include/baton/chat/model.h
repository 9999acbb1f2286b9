#pragma once

#include <ctime>
#include <memory>

#include "baton/chat/control_tokens.h"
#include "baton/chat/history.h"
#include "baton/chat/prompt_options.h"
#include "baton/chat/prompt_text.h"
#include "baton/chat/reply_plan.h"
#include "baton/generation/model_config.h"
#include "baton/tokenizer/prefix_cache.h"

namespace baton::chat {

class HistoryCache;
class PromptFormat;
class ReplyFormat;
class ThinkingScale;

struct EncodedChat {
  PromptIds ids;
  PromptText end;  // of the prompt, and perhaps all of it
};

// The text side of a model: all of its files but the weights. Safe to use from many threads.
// What cannot be loaded, rendered or encoded throws a Failure that names the cause.
class Model {
 public:
  Model(const std::filesystem::path& model_dir, const PromptOptions& options);
  ~Model();

  // Mends the history where the format needs that, and puts a wish for more or less thinking into
  // the format's terms. It describes the tools if the format leaves them out.
  void fit(Conversation& conversation) const;
  // For a conversation that the format has refused all the same.
  void mend_fully(Conversation& conversation) const;
  PromptText render(const Conversation& conversation, const std::tm& now) const;

  // These add no token of their own, and reuse the work for earlier prompts of the same salt.
  PromptIds encode(const PromptText& prompt, std::string_view salt) const;
  // The same as `render` and then that, but it may not have to render the history.
  EncodedChat encode_chat(const Conversation& conversation, const std::tm& now,
                          std::string_view salt) const;
  // Every control token in `text` counts.
  PromptIds encode_text(std::string_view text, std::string_view salt) const;
  // The same in one piece.
  std::vector<TokenId> encode_raw(std::string_view text, std::string_view salt) const {
    return encode_text(text, salt).to_vector();
  }
  // As many as `encode_raw` gives, or an estimate if we cannot tokenize.
  std::size_t count_tokens(std::string_view text, std::string_view salt) const;

  ReplyPlan plan_reply(const Conversation& conversation, const PromptText& prompt) const;
  // What the engine must enforce from the first token on, so that the tools are used as the
  // conversation says and the answer, after any reasoning, meets `answer`.
  std::optional<generation::Constraint> constrain(
      const Conversation& conversation, const ReplyPlan& plan,
      const std::optional<generation::Constraint>& answer) const;

  // Those that users may not type: none if `allow_control_tokens` is set.
  const ControlTokens& guarded_tokens() const { return guarded_tokens_; }

  // What we cannot render or tokenize is left to the engine's own route.
  bool takes_chats() const { return why_no_chats_.empty(); }
  bool can_tokenize() const { return tokenizer_.unsupported().empty(); }
  void require_tokenizer() const;
  // For the operator: which requests go by passthrough, and why. Empty if it takes chats.
  std::string describe_passthrough() const;

  const TemplateHabits& habits(bool with_tools) const { return habits_.at(with_tools ? 1 : 0); }
  // Whether the format leaves the tools out, and we can describe them in its place.
  bool describes_tools() const;
  // The model's own, or else the one that we describe to it. Nothing if we cannot read its calls.
  std::optional<std::string_view> tool_format() const;
  std::optional<std::string_view> reasoning_format() const;
  // The token that the format writes once for each image, if it has one.
  std::optional<TokenId> image_placeholder() const { return image_placeholder_; }
  const ReplyFormat& reply_format() const { return *reply_format_; }

  const tokenizer::Tokenizer& tokenizer() const { return tokenizer_; }
  const generation::ModelConfig& config() const { return config_; }
  // The bound on token ids that clients send.
  std::size_t vocab_size() const { return config_.vocab_size.value_or(tokenizer_.size()); }

  struct CacheStats {
    std::size_t held_bytes = 0;
    std::size_t reused_bytes = 0;   // of text that did not have to be tokenized, in all
    std::size_t skipped_bytes = 0;  // of that, what did not have to be rendered either
  };
  CacheStats cache_stats() const;

 private:
  FormatKind load_format(const std::filesystem::path& model_dir, const PromptOptions& options);
  std::vector<std::string_view> choose_control_tokens();
  std::optional<TokenId> find_image_placeholder() const;
  void add_end_token(std::string_view spelling);

  tokenizer::Tokenizer tokenizer_;
  mutable tokenizer::PrefixCache cache_;
  std::unique_ptr<HistoryCache> histories_;
  generation::ModelConfig config_;
  std::unique_ptr<const PromptFormat> format_;  // null if the model's files give none
  std::string why_no_chats_;
  std::unique_ptr<const ReplyFormat> reply_format_;
  std::unique_ptr<const ThinkingScale> thinking_scale_;
  std::array<TemplateHabits, 2> habits_;  // without tools, and with
  ControlTokens guarded_tokens_;
  std::optional<TokenId> image_placeholder_;
};

// A Jinja file's source. It must be UTF-8.
std::string read_template_file(const std::filesystem::path& path);

}  // namespace baton::chat
