#pragma once

#include <map>
#include <memory>

#include "baton/api/reply_writer.h"
#include "baton/base/json_writer.h"
#include "baton/chat/reply_reader.h"

namespace baton::api {

// Rewrites the tool calls in an engine's own chat completion, and leaves its other fields alone.
class CallRewriter {
 public:
  // If `plan` reads calls, they are taken out of the content. If the result `is_for_client`, and
  // not for `read_relayed`, calls to custom tools become custom calls. All of these must outlive
  // it.
  CallRewriter(const ReplyTerms& terms, const chat::Model& model, const chat::ReplyPlan& plan,
               bool is_for_client)
      : terms_(terms), model_(model), plan_(plan), is_for_client_(is_for_client) {}

  // Takes the whole reply, or each event of a stream in turn.
  void rewrite(std::string& event);

 private:
  struct Choice {
    chat::Reply reply;
    chat::ReplyCursor cursor;
    std::unique_ptr<chat::AnswerReader> reader;  // null if the engine finds the calls
    std::size_t calls = 0;
    bool has_content = false;
  };

  // What is new in a choice.
  struct News {
    std::string content;
    std::vector<std::string> calls;  // as JSON
  };

  void write_choice(JsonWriter& json, Json given);
  void write_message(JsonWriter& json, Json given, Choice& choice) const;
  static void read_choice(Json given, Choice& choice);
  News take_news(Choice& choice) const;
  bool is_custom(const chat::ReplyPart& part) const;

  const ReplyTerms& terms_;
  const chat::Model& model_;
  const chat::ReplyPlan& plan_;
  const bool is_for_client_;
  std::map<std::uint64_t, Choice> choices_;  // by the engine's index
};

}  // namespace baton::api
