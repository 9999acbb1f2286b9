#pragma once

#include <forward_list>
#include <string>
#include <variant>

#include "baton/api/protocol.h"
#include "baton/base/json_fields.h"
#include "baton/chat/model.h"
#include "baton/chat/reply_text.h"

// One typed request, which every protocol is read into. It is a view of the parsed body. Whatever
// is wrong with one throws a Failure that names the field as the client wrote it.
namespace baton::api {

// Prompts times samples.
inline constexpr std::size_t kMaxChoices = 1024;

// What the model is to go on from.
struct Input {
  // It stands for an empty part of a message.
  struct Image {
    std::size_t message;
    std::size_t part;
    std::string_view url;
    std::string field;
  };

  const char* field() const { return conversation ? conversation->fields.messages : "prompt"; }

  std::optional<chat::Conversation> conversation;
  std::vector<std::variant<std::string_view, std::vector<TokenId>>> raw_prompts;  // if it is none
  bool add_special_tokens = false;
  std::string media_field;    // the first part that is not text, if there is one
  std::vector<Image> images;  // only in a protocol that engines do not speak
  Echo echo;

  // These own what the body does not hold in one piece.
  std::forward_list<std::string> texts;
  std::optional<JsonParser> tools;
};

// All of a request but its input.
struct Options {
  generation::Sampling sampling;  // with the model's defaults and its end tokens
  chat::TextOptions text;
  std::string cache_salt;
  std::int64_t priority = 0;
  std::size_t choices = 1;
  bool stream = false;
  bool include_usage = false;
  bool shows_reasoning = true;
};

struct Request {
  Protocol protocol;
  Options options;
  Result<Input> input;  // an engine may be able to read a chat that we cannot
};

Request read_request(Protocol protocol, const JsonFields& body, const chat::Model& model);
Input read_input(Protocol protocol, const JsonFields& body, const chat::Model& model);
// For the routes that take both: a chat if it has `messages`, and else a completion.
Protocol chat_or_completion(const JsonFields& body);
std::string_view read_cache_salt(const JsonFields& body);

// For passthrough in a protocol that engines do not speak: a chat completion, less the fields
// that are written for each leg. It refuses an image that a worker must not open.
std::string write_as_chat(const Request& request, const JsonFields& body, bool allow_media_urls);

}  // namespace baton::api
