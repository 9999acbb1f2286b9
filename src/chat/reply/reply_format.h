#pragma once

#include "baton/chat/conversation.h"
#include "baton/chat/prompt_options.h"
#include "baton/chat/prompt_text.h"

#include "reply/parser.h"

namespace baton::chat {

class PromptFormat;

// How one model writes its reasoning and its tool calls.
class ReplyFormat {
 public:
  // Finds out from how `prompts` writes a reply, unless the options say. That may be null.
  // `end_tokens` are those with which the model ends its turn.
  ReplyFormat(const tokenizer::Tokenizer& tokenizer, const PromptFormat* prompts,
              const PromptOptions& options, std::span<const TokenId> end_tokens);

  // Null if it has none, or none that is known.
  const ReasoningSyntax* reasoning() const {
    return syntax_.reasoning ? &*syntax_.reasoning : nullptr;
  }
  // A model with no syntax of its own uses the one in which we describe tools to it.
  const CallSyntax* calls() const { return syntax_.calls ? &*syntax_.calls : nullptr; }
  bool has_own_calls() const { return has_own_calls_; }
  bool has_calls_for(const Conversation& conversation) const {
    return has_own_calls_ || conversation.describes_tools;
  }
  // Whether calls are Hermes's with no special token, so that an engine leaves them in its text.
  bool has_plain_text_calls() const;
  const std::string& example_call() const { return syntax_.example_call; }
  bool is_harmony() const { return is_harmony_; }
  // The spellings of all its markers, in one text.
  std::string markers() const;

  ReplyPlan plan(const Conversation& conversation, const PromptText& prompt) const;
  const Markup& markup_for(const ReplyPlan& plan) const;
  std::unique_ptr<ReplyParser> make_parser(const ReplyPlan& plan, Reply& reply) const;

 private:
  ReplyPlan::Opening find_opening(const Conversation& conversation, const PromptText& prompt) const;

  ReplySyntax syntax_;
  bool has_own_calls_ = false;
  bool is_harmony_ = false;
  Markup by_id_;
  Markup spelled_;
};

}  // namespace baton::chat
