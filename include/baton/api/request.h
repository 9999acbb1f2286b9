#pragma once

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

// What the workers' own OpenAI routes offer a request that tokens mode cannot carry.
struct EngineRoute {
  bool is_open = true;
  bool fetches_urls = false;
};

using RawPrompt = std::variant<std::string_view, std::vector<TokenId>>;

// What the model is to go on from.
struct Input {
  const char* field() const { return conversation ? conversation->fields.messages : "prompt"; }

  std::optional<chat::Conversation> conversation;
  std::vector<RawPrompt> raw_prompts;  // if it is none
  bool add_special_tokens = false;
  std::string media_field;   // the first part that is not text, if there is one
  std::string newest_field;  // how the fields of what the user has just added begin
  Echo echo;
  std::optional<JsonParser> tools;  // owns the tools, if they are not as the body has them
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
  bool has_running_usage = false;  // in every event of a stream
  bool shows_reasoning = true;
  bool echoes_prompt = false;
};

struct Request {
  Protocol protocol;
  Options options;
  Result<Input> input;  // an engine may be able to read a chat that we cannot
};

// What the store of responses adds to a request for one.
struct Stored {
  std::string id;  // of the new response, less its prefix; empty if that is not to be kept
  Json history;    // the items of the responses before it
  Json input;      // the request's own, if it has referred to items: with those in place
};

// A conversation comes out of these fitted to the model. `stored` is null if there is no store.
Request read_request(Protocol protocol, const JsonFields& body, const chat::Model& model,
                     EngineRoute route = {}, const Stored* stored = nullptr);
Input read_input(Protocol protocol, const JsonFields& body, const chat::Model& model,
                 EngineRoute route = {}, const Stored* stored = nullptr);
// For the routes that take both: a chat if it has `messages`, and else a completion.
Protocol chat_or_completion(const JsonFields& body);
std::string_view read_cache_salt(const JsonFields& body);

// For passthrough in a protocol that engines do not speak: a chat completion, less the fields
// that are written for each leg. It refuses an image that a worker must not open.
std::string write_as_chat(const Request& request, const JsonFields& body, bool allow_media_urls);
// For a chat in passthrough: its body with what we have changed in it. Nothing if that is nothing.
std::optional<std::string> write_amended_chat(const Input& input, const JsonFields& body);

}  // namespace baton::api
