#pragma once

#include "baton/api/request.h"

// Renders and tokenizes a request's input. These throw a Failure that names the field.
namespace baton::api {

struct Prompt {
  PromptIds ids;  // an attachment is a placeholder there, or is left out
  chat::ReplyPlan plan;
  std::optional<generation::Constraint> constraint;  // for a chat's whole output
};

// Earlier work is reused only within one scope, so that its speed tells nothing of another's.
std::string cache_scope(const JsonFields& body, std::string_view tenant);

// If the model's format refuses the conversation, that is mended further and tried again.
chat::PromptText render_chat(chat::Conversation& conversation, const chat::Model& model,
                             const std::tm& now);
// Only a completion can have more than one. `answer` is the options' constraint.
std::vector<Prompt> make_prompts(
    Input& input, const chat::Model& model, std::string_view scope,
    const std::optional<generation::Constraint>& answer = std::nullopt);
// As the client gave it, or as its ids spell it.
std::string text_of_prompt(const RawPrompt& prompt, const chat::Model& model);
// Refuses a part that is not text.
void require_text(const Input& input);
// For a chat or a completion that is one prompt of text.
std::vector<TokenId> read_prompt_ids(const JsonFields& body, const chat::Model& model,
                                     std::string_view tenant, EngineRoute route = {});

// Whether an engine that rendered this chat would find a control token in its users' text.
bool has_typed_control_tokens(const chat::Conversation& conversation, const chat::Model& model,
                              std::string_view scope);
// For a chat that we cannot render: the tokens of its bare text, which its prompt has at least.
std::size_t count_text_tokens(const JsonFields& chat, const chat::Model& model,
                              std::string_view scope);

}  // namespace baton::api
