#pragma once

#include <memory>
#include <span>

#include "baton/api/protocol.h"
#include "baton/chat/reply.h"
#include "baton/tokenizer/tokenizer.h"

namespace baton::api {

// How a request wants its reply.
struct ReplyTerms {
  Protocol protocol = Protocol::chat;
  std::string model;  // as the client gave it, which may be an adapter's
  std::size_t choices = 1;
  std::size_t prompt_tokens = 0;
  // Of each choice's own prompt, if every event of a stream tells its choice's usage so far.
  std::vector<std::size_t> running_prompt_tokens;
  bool stream = false;
  bool include_usage = false;
  bool has_logprobs = false;
  bool may_call_tools = false;
  bool shows_reasoning = true;
  ReasoningField reasoning_field = ReasoningField::both;
  Echo echo;
};

std::string reply_id(Protocol protocol, std::string_view request_id);

// Writes the reply to one request: whole, or as server-sent events, which it appends.
class ReplyWriter {
 public:
  // `terms` and `tokenizer` must outlive it.
  static std::unique_ptr<ReplyWriter> make(const ReplyTerms& terms, std::string_view request_id,
                                           const tokenizer::Tokenizer& tokenizer);
  virtual ~ReplyWriter() = default;

  virtual std::string write_whole(std::span<const chat::Reply> choices,
                                  const generation::Usage& usage) = 0;

  // What is new in one choice. The last call for each has its finish.
  virtual void write_progress(std::size_t choice, const chat::Reply& reply,
                              std::string& events) = 0;
  virtual void write_end(std::span<const chat::Reply> choices, const generation::Usage& usage,
                         std::string& events) = 0;
  // Ends a stream in a way that no client takes for a clean end.
  virtual void write_failure(const Error& error, std::string& events) = 0;
};

// Adds an engine's own chat completion, or one event of it, to `reply`. That is for
// passthrough in a protocol that engines do not speak.
void read_relayed(std::string_view json, chat::Reply& reply);

}  // namespace baton::api
