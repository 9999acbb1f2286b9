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
  ReplyFormat(const tokenizer::Tokenizer& tokenizer, const PromptFormat* prompts,
              const PromptOptions& options);
  // Harmony's.
  explicit ReplyFormat(const tokenizer::Tokenizer& tokenizer);

  // Null if it has none, or none that is known.
  const ReasoningSyntax* reasoning() const { return reasoning_; }
  const CallSyntax* calls() const { return calls_; }
  bool is_harmony() const { return calls_ == &harmony_calls(); }

  ReplyPlan plan(const Conversation& conversation, const PromptText& prompt) const;
  const Markup& markup_for(const ReplyPlan& plan) const;
  std::unique_ptr<ReplyParser> make_parser(const ReplyPlan& plan, Reply& reply) const;

 private:
  ReplyPlan::Opening find_opening(const Conversation& conversation, const PromptText& prompt) const;

  const ReasoningSyntax* reasoning_ = nullptr;
  const CallSyntax* calls_ = nullptr;
  Markup by_id_;
  Markup spelled_;
};

}  // namespace baton::chat
