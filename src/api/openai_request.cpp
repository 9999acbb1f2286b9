// The input of a chat completion, and of a completion.

#include <algorithm>
#include <array>

#include "baton/base/text.h"

#include "blank.h"
#include "function_tools.h"
#include "thinking.h"
#include "unreadable_parts.h"

namespace baton::api {
namespace {

// Templates build control tokens from the role, so it cannot be free text.
constexpr std::array<std::string_view, 5> kRoles{"system", "developer", "user", "assistant",
                                                 "tool"};

// What `read` gives for each object in the list `key`.
template <class Read>
auto read_each(const JsonFields& parent, std::string_view key, Read read) {
  std::vector<std::invoke_result_t<Read, JsonFields>> results;
  results.reserve(std::min(parent[key].item_count(), kMaxItems));
  parent.for_each_object(key, [&](const JsonFields& item) {
    if (results.size() == kMaxItems)
      parent.reject(key, fmt::format("must have at most {} entries", kMaxItems));
    results.push_back(read(item));
  });
  return results;
}

// Empty ones are left out.
std::string join_lines(std::span<const std::string_view> texts) {
  std::string joined;
  for (const std::string_view text : texts)
    (joined += joined.empty() || text.empty() ? "" : "\n") += text;
  return joined;
}

void read_chat_part(const JsonFields& part, chat::Message& message,
                    std::vector<std::string_view>& thoughts, chat::Conversation& conversation) {
  const std::string_view type = part.string("type").value_or("text");
  if (type == "refusal") return message.text_parts.push_back(part.required_string("refusal"));
  if (type == "text" || type == "input_text" || type == "output_text")
    return message.text_parts.push_back(part.required_string("text"));
  // Clients that also speak other protocols send reasoning back as a block.
  if (message.role == "assistant" && (type.ends_with("thinking") || type == "reasoning")) {
    const auto thinking = part["thinking"].string();
    thoughts.push_back(thinking ? *thinking : conversation.keep(gather_words(part.json())));
    conversation.is_mended = conversation.is_mended || !thinking;
    return;
  }
  if (message.role == "assistant" && type == "tool_use") {
    message.tool_calls.push_back({part.string("id"), part.required_string("name"), part["input"]});
    conversation.is_mended = true;
    return;
  }
  const auto kind = attachment_kind(type);
  std::string words = kind == chat::Attachment::Kind::file ? gather_words(part.json()) : "";
  if (words.empty()) {
    message.attachments.push_back(
        {kind, part.path_of("type"), "", part.json(), message.text_parts.size()});
  } else {
    conversation.is_mended = true;
  }
  message.text_parts.push_back(conversation.keep(std::move(words)));
}

chat::ToolCall read_function_call(const JsonFields& function) {
  const Json arguments = function["arguments"];
  return {.name = function.required_string("name"),
          .arguments = arguments,
          .arguments_text = arguments.string().value_or("")};
}

chat::ToolCall read_tool_call(const JsonFields& fields, chat::Conversation& conversation) {
  chat::ToolCall call;
  if (fields["type"].string() == "custom") {
    const JsonFields custom = fields.object("custom").value_or(fields);
    call = {.name = custom.required_string("name"),
            .arguments_text = conversation.keep(custom_arguments(custom.required_string("input")))};
    conversation.is_mended = true;
  } else {
    call = read_function_call(fields.required_object("function"));
  }
  call.id = fields.string("id");
  return call;
}

void read_reply_fields(const JsonFields& fields, chat::Message& message,
                       chat::Conversation& conversation) {
  if (const auto refusal = fields.string("refusal"); refusal && message.text_parts.empty())
    message.text_parts = {*refusal};
  const auto read = [&](const JsonFields& call) { return read_tool_call(call, conversation); };
  std::vector<chat::ToolCall> calls = read_each(fields, "tool_calls", read);
  calls.insert(calls.begin(), message.tool_calls.begin(), message.tool_calls.end());
  message.tool_calls = std::move(calls);
  // It is what `tool_calls` has replaced, and is still found in old histories.
  if (const auto call = fields.object("function_call")) {
    message.tool_calls.push_back(read_function_call(*call));
    message.tool_calls.back().id = conversation.keep("call_" + fields.path());
    conversation.is_mended = true;
  }
  if (!message.reasoning) message.reasoning = fields.string("reasoning");
  if (!message.reasoning) message.reasoning = fields.string("reasoning_content");
}

chat::Message read_message(const JsonFields& fields, chat::Conversation& conversation) {
  chat::Message message{.role = fields.required_string("role")};
  if (message.role == "function") {
    message.role = "tool";
    conversation.is_mended = true;
  }
  if (std::ranges::count(kRoles, message.role) == 0) {
    fields.reject("role", fmt::format("must be one of {}", comma_list(kRoles)));
  }

  const Json content = fields["content"];
  if (const auto text = content.string()) {
    message.text_parts.push_back(*text);
    // Most messages have no more, and are spared a search for each of the other fields.
    if (fields.json().has_members(2)) return message;
  } else if (content.is_array()) {
    std::vector<std::string_view> thoughts;
    fields.for_each_object("content", [&](const JsonFields& part) {
      read_chat_part(part, message, thoughts, conversation);
    });
    if (!thoughts.empty()) message.reasoning = conversation.keep(join_lines(thoughts));
  } else if (content.type() == Json::Type::missing && message.role == "user") {
    fields.reject("content", "is required");
  } else {
    fields.string("content");  // refuses any other type
  }

  message.name = fields.string("name");
  if (message.role == "tool") message.tool_call_id = fields.string("tool_call_id");
  if (message.role == "assistant") read_reply_fields(fields, message, conversation);
  return message;
}

bool is_custom(Json tool) {
  return tool["type"].string() == "custom";
}

// Some clients write a custom tool as Responses does, with no object of its own.
JsonFields definition_of(const JsonFields& tool) {
  return is_custom(tool.json()) ? tool.object("custom").value_or(tool)
                                : tool.required_object("function");
}

Json read_chat_tool(const JsonFields& tool) {
  if (tool.string("type").value_or("function") != "function" && !is_custom(tool.json()))
    tool.reject("type", "must be function or custom");
  const JsonFields definition = definition_of(tool);
  definition.required_string("name");
  definition.string("description");
  definition.object("parameters");
  return tool.json();
}

void wrap_custom_tools(const JsonFields& body, Input& input) {
  std::string tools;
  JsonWriter json(tools);
  json.begin_array();
  body.for_each_object("tools", [&](const JsonFields& tool) {
    if (!is_custom(tool.json())) {
      json.raw(tool.json().text());
      return;
    }
    const std::string name(definition_of(tool).required_string("name"));
    write_function_tool(json, wrap_custom_tool(definition_of(tool), name));
    input.echo.tools[name] = {.name = name, .kind = WrappedTool::Kind::custom};
  });
  json.end_array();
  set_tools(tools, input);
}

std::string newest_field(const chat::Conversation& conversation) {
  if (!ends_with_users_own_turn(conversation)) return "";
  std::size_t index = conversation.messages.size() - 1;
  while (conversation.messages[index].role != "user") --index;
  return fmt::format("messages[{}]", index);
}

chat::ToolUse read_tool_use(const JsonFields& body) {
  chat::ToolUse use{.parallel = body.boolean("parallel_tool_calls").value_or(true)};
  const auto name_of = [](const JsonFields& tool) {
    return definition_of(tool).required_string("name");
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

Input read_chat_input(const JsonFields& body, Target target) {
  // A chat template writes its own BOS.
  Input input{.add_special_tokens = body.boolean("add_special_tokens").value_or(false)};
  chat::Conversation& conversation = input.conversation.emplace();
  conversation.messages = read_each(body, "messages", [&](const JsonFields& message) {
    return read_message(message, conversation);
  });
  conversation.tools = read_each(body, "tools", read_chat_tool);
  if (std::ranges::any_of(conversation.tools, is_custom)) wrap_custom_tools(body, input);
  conversation.tool_use = read_tool_use(body);
  check_conversation(conversation);
  replace_unreadable_parts(input, target, newest_field(conversation));

  read_template_arguments(body, conversation);
  if (body["documents"].is_set())
    conversation.template_arguments.emplace_back("documents", body["documents"]);
  read_chat_thinking(body, conversation);

  const bool continues = body.boolean("continue_final_message").value_or(false);
  conversation.continue_final_message = continues;
  conversation.add_generation_prompt = body.boolean("add_generation_prompt").value_or(!continues);
  if (continues && conversation.add_generation_prompt)
    body.reject("continue_final_message", "cannot be combined with add_generation_prompt");
  if (!is_blank(body["chat_template"]))
    body.reject("chat_template", "is not supported by this server");
  return input;
}

}  // namespace baton::api
