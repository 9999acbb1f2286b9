#include <algorithm>
#include <array>

#include "baton/api/openai_request.h"
#include "baton/base/clock.h"
#include "baton/base/text.h"

#include "tool_use.h"

namespace baton::api {
namespace {

// Templates build control tokens from the role, so it cannot be free text.
constexpr std::array<std::string_view, 5> kRoles{"system", "developer", "user", "assistant",
                                                 "tool"};

// What `read` gives for each object in the list `key`.
template <class Read>
auto read_each(const JsonFields& parent, std::string_view key, Read read) {
  constexpr std::size_t kMaxItems = 65536;
  std::vector<std::invoke_result_t<Read, JsonFields>> results;
  parent.for_each_object(key, [&](const JsonFields& item) {
    if (results.size() == kMaxItems)
      parent.reject(key, fmt::format("must have at most {} entries", kMaxItems));
    results.push_back(read(item));
  });
  return results;
}

// Notes the first part that is not text in `media_field`.
std::string_view read_text_part(const JsonFields& part, std::string& media_field) {
  const std::string_view type = part.string("type").value_or("text");
  if (type == "refusal") return part.required_string("refusal");
  if (type != "text" && type != "input_text" && type != "output_text") {
    if (media_field.empty()) media_field = part.path_of("type");
    return "";
  }
  return part.required_string("text");
}

chat::ToolCall read_tool_call(const JsonFields& call) {
  const JsonFields function = call.required_object("function");
  return {.id = call.string("id"),
          .name = function.required_string("name"),
          .arguments = function["arguments"]};
}

chat::Message read_message(const JsonFields& fields, std::string& media_field) {
  chat::Message message{.role = fields.required_string("role"), .name = fields.string("name")};
  if (std::ranges::count(kRoles, message.role) == 0) {
    fields.reject("role", fmt::format("must be one of {}", comma_list(kRoles)));
  }

  if (message.role == "user" && fields["content"].type() == Json::Type::missing)
    fields.reject("content", "is required");
  if (fields["content"].is_array()) {
    fields.for_each_object("content", [&](const JsonFields& part) {
      // Clients that also speak Anthropic's protocol send reasoning back as a block.
      if (message.role == "assistant" && part.string("type") == "thinking") {
        message.reasoning = part.string("thinking");
      } else {
        message.text_parts.push_back(read_text_part(part, media_field));
      }
    });
  } else if (const auto text = fields.string("content")) {
    message.text_parts = {*text};
  }

  if (message.role == "tool") message.tool_call_id = fields.string("tool_call_id");
  if (message.role == "assistant") {
    if (fields["function_call"].is_set())
      fields.reject("function_call", "is not supported; use tool_calls");
    if (const auto refusal = fields.string("refusal"); refusal && message.text_parts.empty())
      message.text_parts = {*refusal};
    message.tool_calls = read_each(fields, "tool_calls", read_tool_call);
    if (!message.reasoning) message.reasoning = fields.string("reasoning");
    if (!message.reasoning) message.reasoning = fields.string("reasoning_content");
  }
  return message;
}

Json read_chat_tool(const JsonFields& tool) {
  if (tool.string("type").value_or("function") != "function")
    tool.reject("type", "must be function");
  const JsonFields function = tool.required_object("function");
  function.required_string("name");
  function.string("description");
  function.object("parameters");
  return tool.json();
}

// A tenant's name has no space.
std::string cache_scope(const JsonFields& body, std::string_view tenant) {
  return fmt::format("{} {}", tenant, read_cache_salt(body));
}

std::vector<Prompt> read_completion_prompts(const JsonFields& body, const chat::Model& model,
                                            std::string_view tenant) {
  const Json field = body["prompt"];
  if (!field.is_array()) body.required_string("prompt");
  std::vector<Json> batch = field.items();
  if (batch.empty() || batch[0].number()) batch = {field};
  if (batch.size() > kMaxChoices)
    body.reject("prompt", fmt::format("must hold at most {} prompts", kMaxChoices));

  std::vector<Prompt> prompts;
  for (const Json& entry : batch) {
    std::vector<TokenId>& ids = prompts.emplace_back().ids;
    if (const auto text = entry.string()) {
      ids = model.encode_raw(*text, cache_scope(body, tenant));
      if (body.boolean("add_special_tokens").value_or(true))
        model.tokenizer().add_special_tokens(ids);
    } else {
      ids = body.token_ids_in("prompt", entry, model.vocab_size());
    }
  }
  return prompts;
}

chat::Conversation read_any_conversation(const JsonFields& body, std::string& media_field) {
  const auto read = [&](const JsonFields& message) { return read_message(message, media_field); };
  chat::Conversation conversation{.messages = read_each(body, "messages", read),
                                  .tools = read_each(body, "tools", read_chat_tool)};
  if (conversation.messages.empty()) body.reject("messages", "must hold at least one message");
  conversation.tool_use = read_tool_use(body, conversation.tools);

  if (body.object("chat_template_kwargs")) {
    std::ranges::copy(body["chat_template_kwargs"].members(),
                      std::back_inserter(conversation.template_arguments));
  }
  for (const char* key : {"reasoning_effort", "documents"}) {
    if (body[key].is_set()) conversation.template_arguments.emplace_back(key, body[key]);
  }
  if (const auto effort = body.string("reasoning_effort")) {
    // The client's own word, under either name, comes first.
    conversation.enable_thinking =
        conversation.argument("enable_thinking")
            .boolean()
            .value_or(conversation.argument("thinking").boolean().value_or(*effort != "none"));
  }

  const bool continues = body.boolean("continue_final_message").value_or(false);
  conversation.continue_final_message = continues;
  conversation.add_generation_prompt = body.boolean("add_generation_prompt").value_or(!continues);
  if (continues && conversation.add_generation_prompt) {
    body.reject("continue_final_message", "cannot be combined with add_generation_prompt");
  }
  if (body["chat_template"].is_set())
    body.reject("chat_template", "is not supported by this server");
  return conversation;
}

void gather_text(Json value, bool is_text, std::string& text) {
  if (is_text) text += value.string().value_or("");
  for (const Json& item : value.items()) gather_text(item, is_text, text);
  for (const auto& [key, member] : value.members())
    gather_text(member, key == "content" || key == "text" || key == "arguments", text);
}

void require_text(const JsonFields& body, const std::string& media_field) {
  if (!media_field.empty()) body.reject(media_field, "is not text, and only text can be tokenized");
}

}  // namespace

chat::Conversation read_conversation(const JsonFields& body) {
  std::string media_field;
  chat::Conversation conversation = read_any_conversation(body, media_field);
  require_text(body, media_field);
  return conversation;
}

std::vector<Prompt> read_prompts(Endpoint endpoint, const JsonFields& body,
                                 const chat::Model& model, std::string_view tenant,
                                 const std::optional<generation::Constraint>& answer) {
  if (endpoint == Endpoint::completions) return read_completion_prompts(body, model, tenant);
  std::vector<Prompt> prompts(1);
  Prompt& prompt = prompts[0];
  const chat::Conversation conversation = read_any_conversation(body, prompt.media_field);
  const chat::PromptText text = model.render(conversation, local_time());
  prompt.ids = model.encode(text, cache_scope(body, tenant));
  // A chat template writes its own BOS.
  if (body.boolean("add_special_tokens").value_or(false))
    model.tokenizer().add_special_tokens(prompt.ids);
  prompt.plan = model.plan_reply(conversation, text);
  prompt.constraint = model.constrain(conversation, prompt.plan, answer);
  return prompts;
}

bool has_typed_control_tokens(const JsonFields& body, const chat::Model& model,
                              std::string_view tenant) {
  std::string media_field;
  const chat::PromptText prompt =
      model.render(read_any_conversation(body, media_field), local_time());
  const std::string scope = cache_scope(body, tenant);
  return model.encode(prompt, scope) !=
         model.encode({.text = prompt.text, .cuts = prompt.cuts}, scope);
}

std::size_t count_text_tokens(const JsonFields& body, const chat::Model& model,
                              std::string_view tenant) {
  std::string text = body["tools"].is_array() ? body["tools"].text() : "";
  gather_text(body["messages"], false, text);
  return model.encode_raw(text, cache_scope(body, tenant)).size();
}

std::vector<TokenId> read_prompt_ids(Endpoint endpoint, const JsonFields& body,
                                     const chat::Model& model, std::string_view tenant) {
  std::vector<Prompt> prompts = read_prompts(endpoint, body, model, tenant);
  if (prompts.size() > 1) body.reject("prompt", "must be one prompt");
  require_text(body, prompts[0].media_field);
  return std::move(prompts[0].ids);
}

}  // namespace baton::api
