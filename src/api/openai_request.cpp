// The input of a chat completion, and of a completion.

#include <algorithm>
#include <array>

#include "baton/base/text.h"

#include "readers.h"

namespace baton::api {
namespace {

// Templates build control tokens from the role, so it cannot be free text.
constexpr std::array<std::string_view, 5> kRoles{"system", "developer", "user", "assistant",
                                                 "tool"};

// What `read` gives for each object in the list `key`.
template <class Read>
auto read_each(const JsonFields& parent, std::string_view key, Read read) {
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
          .arguments = function["arguments"],
          .arguments_text = function["arguments"].string().value_or("")};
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

chat::ToolUse read_tool_use(const JsonFields& body) {
  chat::ToolUse use{.parallel = body.boolean("parallel_tool_calls").value_or(true)};
  const auto name_of = [](const JsonFields& tool) {
    return tool.required_object("function").required_string("name");
  };
  if (!body["tool_choice"].is_object()) {
    use.choice = read_tool_mode(body, "tool_choice");
  } else if (const JsonFields choice = *body.object("tool_choice");
             choice.string("type") != "allowed_tools") {
    use.force(name_of(choice));
  } else {
    const JsonFields allowed = choice.required_object("allowed_tools");
    use.choice = read_tool_mode(allowed, "mode");
    allowed.for_each_object("tools",
                            [&](const JsonFields& tool) { use.allowed.insert(name_of(tool)); });
    if (use.allowed.empty()) allowed.reject("tools", "must name at least one tool");
  }
  return use;
}

}  // namespace

Input read_completion_input(const JsonFields& body, const chat::Model& model) {
  const Json field = body["prompt"];
  if (!field.is_array()) body.required_string("prompt");
  std::vector<Json> batch = field.items();
  if (batch.empty() || batch[0].number()) batch = {field};
  if (batch.size() > kMaxChoices)
    body.reject("prompt", fmt::format("must hold at most {} prompts", kMaxChoices));

  Input input{.add_special_tokens = body.boolean("add_special_tokens").value_or(true)};
  for (const Json& entry : batch) {
    if (const auto text = entry.string()) {
      input.raw_prompts.emplace_back(*text);
    } else {
      input.raw_prompts.emplace_back(body.token_ids_in("prompt", entry, model.vocab_size()));
    }
  }
  return input;
}

Input read_chat_input(const JsonFields& body) {
  // A chat template writes its own BOS.
  Input input{.add_special_tokens = body.boolean("add_special_tokens").value_or(false)};
  const auto read = [&](const JsonFields& message) {
    return read_message(message, input.media_field);
  };
  chat::Conversation& conversation =
      input.conversation.emplace(read_each(body, "messages", read),
                                 read_each(body, "tools", read_chat_tool), read_tool_use(body));
  check_conversation(conversation);

  read_template_arguments(body, conversation);
  if (body["documents"].is_set())
    conversation.template_arguments.emplace_back("documents", body["documents"]);
  if (const auto effort = body.string("reasoning_effort")) set_effort(*effort, conversation);

  const bool continues = body.boolean("continue_final_message").value_or(false);
  conversation.continue_final_message = continues;
  conversation.add_generation_prompt = body.boolean("add_generation_prompt").value_or(!continues);
  if (continues && conversation.add_generation_prompt)
    body.reject("continue_final_message", "cannot be combined with add_generation_prompt");
  if (body["chat_template"].is_set())
    body.reject("chat_template", "is not supported by this server");
  return input;
}

}  // namespace baton::api
