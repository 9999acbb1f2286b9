#pragma once

#include <memory>

#include "baton/chat/model.h"
#include "baton/chat/reply.h"
#include "baton/chat/reply_text.h"

namespace baton::chat {

class ReplyParser;

// Turns output ids into a reply's reasoning, content and tool calls. The result never depends on
// how the ids were grouped, and the cost is linear in their number.
class ReplyReader {
 public:
  // All of these must outlive it.
  ReplyReader(const Model& model, const ReplyPlan& plan, const TextOptions& options,
              const generation::Sampling& sampling, Reply& reply);
  ~ReplyReader();

  // `logprobs` is empty, or has an entry for each token. At a stop the reply is finished, and later
  // tokens are ignored.
  void push(std::span<const TokenId> tokens, std::span<generation::TokenLogprobs> logprobs = {});
  // The engine has ended the output.
  void finish(generation::FinishReason reason);

 private:
  Reply& reply_;
  bool scores_stop_token_;
  ReplyText text_;
  std::unique_ptr<ReplyParser> parser_;
  std::string piece_;
};

// Sorts the text of an answer, as an engine has decoded it, into content and tool calls.
class AnswerReader {
 public:
  // All of these must outlive it.
  AnswerReader(const Model& model, const ReplyPlan& plan, Reply& reply);
  ~AnswerReader();

  // Text after the last call that the plan allows is ignored.
  void push(std::string_view text);
  // `cut_short` if a limit or a stop string has ended the text.
  void finish(generation::FinishReason reason, bool cut_short);

 private:
  Reply& reply_;
  std::unique_ptr<ReplyParser> parser_;
};

}  // namespace baton::chat
