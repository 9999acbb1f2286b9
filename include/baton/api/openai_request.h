#pragma once

#include <string>

#include "baton/base/json_fields.h"
#include "baton/chat/model.h"
#include "baton/chat/reply_text.h"

// Reads OpenAI requests. Whatever is wrong with one throws a Failure that names the field.
namespace baton::api {

enum class Endpoint { chat, completions };

// All of a request but its prompt.
struct RequestOptions {
  generation::Sampling sampling;  // with the model's defaults and its end tokens
  chat::TextOptions text;
  std::string cache_salt;
  bool stream = false;
  bool include_usage = false;
};

// A field that would change the result and that we cannot honour is refused. Unknown ones are
// ignored.
RequestOptions read_options(Endpoint endpoint, const JsonFields& body, const chat::Model& model);
// Renders and tokenizes.
std::vector<TokenId> read_prompt_ids(Endpoint endpoint, const JsonFields& body,
                                     const chat::Model& model);

chat::Conversation read_conversation(const JsonFields& body);
std::string_view read_cache_salt(const JsonFields& body);

}  // namespace baton::api
