#pragma once

#include <ctime>
#include <filesystem>
#include <memory>

#include "baton/chat/conversation.h"
#include "baton/chat/prompt_text.h"
#include "baton/jinja/template.h"

namespace baton::chat {

// One way of writing a conversation for a model.
class PromptFormat {
 public:
  virtual ~PromptFormat() = default;

  // Throws a Failure if the conversation cannot be written this way.
  virtual PromptText render(const Conversation& conversation, const std::tm& now) const = 0;

  // Whether `resume` is worth trying on it.
  virtual bool may_resume(const Conversation& /*conversation*/) const { return false; }
  // As `render`, but the text may begin at a checkpoint. It has no cuts.
  virtual PromptText resume(const Conversation& conversation, const std::tm& now,
                            jinja::Resume& /*resume*/) const {
    return render(conversation, now);
  }

  // Whether it has that marker anywhere.
  virtual bool mentions(std::string_view /*marker*/) const { return false; }

  // Tokens that the model's tokenizer must have, and those that end a reply besides its EOS.
  virtual std::vector<std::string_view> required_tokens() const { return {}; }
  virtual std::vector<std::string_view> end_tokens() const { return {}; }
};

struct TemplateSources {
  std::string standard;
  std::optional<std::string> with_tools;  // some models have a second one
};

// `protect` keeps control tokens out of all text that is not trusted; see conversation.h.
std::unique_ptr<PromptFormat> make_jinja_format(const TemplateSources& sources,
                                                jinja::Variables special_tokens, bool protect);
std::unique_ptr<PromptFormat> make_deepseek_format(bool protect);
std::unique_ptr<PromptFormat> make_deepseek_v4_format(const std::filesystem::path& model_dir,
                                                      bool protect);
// In Harmony no message can hold a special token.
std::unique_ptr<PromptFormat> make_harmony_format();

[[noreturn]] inline void refuse(std::string param, std::string message) {
  throw Failure({ErrorKind::invalid, std::move(message), std::move(param)});
}

}  // namespace baton::chat
