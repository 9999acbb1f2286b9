#pragma once

#include <string>

#include "baton/base/json_fields.h"
#include "baton/chat/model.h"
#include "baton/chat/reply_text.h"

// Reads OpenAI requests. Whatever is wrong with one throws a Failure that names the field.
namespace baton::api {

enum class Endpoint { chat, completions };

// Prompts times samples.
inline constexpr std::size_t kMaxChoices = 1024;

// All of a request but its prompt.
struct RequestOptions {
  generation::Sampling sampling;  // with the model's defaults and its end tokens
  chat::TextOptions text;
  std::string cache_salt;
  std::int64_t priority = 0;
  std::size_t choices = 1;
  bool stream = false;
  bool include_usage = false;
  bool shows_reasoning = true;
};

struct Prompt {
  std::vector<TokenId> ids;
  // The first part that is not text, if there is one. The ids then leave all such parts out.
  std::string media_field;
  chat::ReplyPlan plan;
  std::optional<generation::Constraint> constraint;  // for a chat's whole output
};

// Reads the fields that tokens mode carries, and ignores the rest.
RequestOptions read_options(Endpoint endpoint, const JsonFields& body, const chat::Model& model);
// Renders and tokenizes. Only a completion can have more than one. `answer` is the options'
// constraint. Earlier work is reused only within a `tenant` and a salt, so its speed tells nothing.
std::vector<Prompt> read_prompts(
    Endpoint endpoint, const JsonFields& body, const chat::Model& model, std::string_view tenant,
    const std::optional<generation::Constraint>& answer = std::nullopt);

// Whether an engine that rendered this chat would find a control token in its users' text.
bool has_typed_control_tokens(const JsonFields& body, const chat::Model& model,
                              std::string_view tenant);
// For a chat that we cannot render: the tokens of its bare text, which its prompt has at least.
std::size_t count_text_tokens(const JsonFields& body, const chat::Model& model,
                              std::string_view tenant);

// These two refuse a part that is not text, and a batch.
std::vector<TokenId> read_prompt_ids(Endpoint endpoint, const JsonFields& body,
                                     const chat::Model& model, std::string_view tenant);
chat::Conversation read_conversation(const JsonFields& body);
std::string_view read_cache_salt(const JsonFields& body);

}  // namespace baton::api
