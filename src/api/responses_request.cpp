// OpenAI's Responses.

#include <algorithm>

#include "baton/api/compaction.h"
#include "baton/api/stored_responses.h"
#include "baton/base/budget.h"
#include "baton/base/text.h"

#include "conversation_builder.h"
#include "thinking.h"
#include "unreadable_parts.h"

namespace baton::api {
namespace {

// OpenAI's servers would run these.
constexpr auto kHostedTools = std::to_array<std::string_view>(
    {"web_search", "file_search", "code_interpreter", "image_generation", "mcp", "tool_search"});

bool is_hosted(std::string_view type) {
  return std::ranges::any_of(kHostedTools,
                             [&](std::string_view name) { return type.starts_with(name); });
}

// The client runs it, to load tools that it has held back.
constexpr std::string_view kSearchTool = "tool_search";

bool is_clients_search(const JsonFields& item) {
  return item.string("type").value_or("").starts_with(kSearchTool) &&
         item.string("execution") == "client";
}

std::string_view function_name(std::string_view group, std::string_view name,
                               ConversationBuilder& chat) {
  // Each tool of a namespace repeats its name, in the chat and in what the reply needs.
  Budget::charge_copy(3 * group.size());
  return group.empty() ? name : chat.keep(fmt::format("{}__{}", group, name));
}

std::string_view function_name(const JsonFields& item, ConversationBuilder& chat) {
  return function_name(item.string("namespace").value_or(""), item.required_string("name"), chat);
}

void read_tool(const JsonFields& tool, std::string_view group, ConversationBuilder& chat) {
  const std::string_view type = tool.required_string("type");
  const bool searches = is_clients_search(tool);
  if (is_hosted(type) && !searches) return chat.skip_hosted_tool(tool);
  if (type == "namespace" && group.empty()) {
    const std::string_view name = tool.required_string("name");
    return tool.for_each_object("tools",
                                [&](const JsonFields& inner) { read_tool(inner, name, chat); });
  }
  if (type != "function" && type != "custom" && !searches) {
    tool.reject("type", fmt::format("cannot be {}; declare it as a function or a custom tool",
                                    excerpt(type)));
  }
  const std::string_view name = searches ? kSearchTool : tool.required_string("name");
  const FunctionTool function{
      .name = function_name(group, name, chat),
      .description = std::string(tool.string("description").value_or("")),
      .parameters = tool.object("parameters") ? tool["parameters"].text() : "",
      .is_strict = tool.boolean("strict").value_or(false)};
  WrappedTool wrapped{std::string(name), std::string(group)};
  if (type == "custom") wrapped.kind = WrappedTool::Kind::custom;
  if (searches) wrapped.kind = WrappedTool::Kind::search;
  // An input item may declare a tool again.
  if (!chat.echo().tools.emplace(function.name, wrapped).second) return;
  chat.add_tool(type == "custom" ? wrap_custom_tool(tool, function.name) : function);
}

void read_tools(const JsonFields& parent, ConversationBuilder& chat) {
  parent.for_each_object("tools", [&](const JsonFields& tool) { read_tool(tool, "", chat); });
}

ContentPart read_item_part(const JsonFields& part) {
  const std::string_view type = part.required_string("type");
  if (type.ends_with("text") || part["text"].string()) return {part.required_string("text")};
  if (type == "refusal" || type == "encrypted_content") return {part.required_string(type)};
  if (const auto url = part["image_url"].string())
    return {.attachment = chat::Attachment{.field = part.path_of("image_url"), .url = *url}};
  // An image without a URL is a file on OpenAI's servers.
  const auto kind = type == "input_image" ? chat::Attachment::Kind::file : attachment_kind(type);
  return {.attachment = chat::Attachment{kind, part.path_of("type")}};
}

std::vector<ContentPart> read_content(const JsonFields& item, std::string_view key,
                                      ConversationBuilder& chat) {
  if (item[key].type() == Json::Type::null) return {{""}};
  if (key == "output" && item[key].is_object()) return {{chat.keep(item[key].text())}};
  if (!item[key].is_array()) return {{item.required_string(key)}};
  std::vector<ContentPart> content;
  item.for_each_object(key,
                       [&](const JsonFields& part) { content.push_back(read_item_part(part)); });
  return content;
}

void read_message_item(const JsonFields& message, ConversationBuilder& chat) {
  const std::string_view role = message.required_string("role");
  if (role != "user" && role != "assistant" && role != "system" && role != "developer") {
    message.reject("role", "must be user, assistant, system or developer");
  }
  for (ContentPart& part : read_content(message, "content", chat)) {
    // No template has a place for an attachment in another's turn.
    if (role == "user") {
      chat.add_user(std::move(part));
    } else if (part.attachment) {
      continue;
    } else if (role == "assistant") {
      chat.add_answer(part.text);
    } else {
      chat.add_instructions(part.text);
    }
  }
}

// Another server's reasoning comes only as a summary, if at all.
void read_reasoning(const JsonFields& item, ConversationBuilder& chat) {
  item.for_each_object(
      item.array("content").empty() ? "summary" : "content",
      [&](const JsonFields& part) { chat.add_reasoning(part.string("text").value_or("")); });
}

void read_search_item(const JsonFields& item, ConversationBuilder& chat) {
  const std::string_view id = item.required_string("call_id");
  if (item.string("type") == "tool_search_call")
    return chat.add_call({id, kSearchTool, item["arguments"], chat.keep(item["arguments"].text())});
  read_tools(item, chat);
  std::vector<std::string_view> names;
  for (const Json& tool : item.array("tools")) names.push_back(tool["name"].string().value_or(""));
  chat.add_result(id, {{names.empty() ? "No tools were found."
                                      : chat.keep("Now among the tools: " + comma_list(names))}});
}

// A reply does without its reasoning. With any other item, a part of the conversation would be
// lost.
void read_reference(const JsonFields& item, const ConversationBuilder& chat) {
  if (item.required_string("id").starts_with("rs_")) return;
  item.reject("id",
              chat.has_store()
                  ? "refers to an item that was not stored, or has been deleted or has "
                    "expired; send the item itself"
                  : fmt::format("refers to a stored item, and {}; send the item itself", kNoStore));
}

// OpenAI adds kinds of item all the time. Those that come in pairs are a tool's call and its
// result, and of any other the model gets the words.
void read_other_item(const JsonFields& item, std::string_view type, ConversationBuilder& chat) {
  constexpr std::string_view kCall = "_call";
  const auto id = item["call_id"].string();
  if (id && type.ends_with(kCall)) {
    const Json action = item["action"].is_set() ? item["action"] : item["operation"];
    return chat.add_call({id, type.substr(0, type.size() - kCall.size()), action,
                          chat.keep(action.is_set() ? action.text() : "{}")});
  }
  std::string words = gather_words(item.json());
  if (type.ends_with("_call_output"))
    return chat.add_result(id.value_or(item["id"].string().value_or("")), {{chat.keep(words)}});
  if (words.empty()) return;
  if (const auto author = item["author"].string())
    words = fmt::format("Message from {}:\n{}", *author, words);
  chat.add_user({chat.keep(std::move(words))});
}

void read_item(const JsonFields& item, ConversationBuilder& chat) {
  if (is_item_reference(item.json())) return read_reference(item, chat);
  const std::string_view type = item.string("type").value_or("message");
  chat.set_field(item.path());
  if (type == "message") return read_message_item(item, chat);
  if (type == "reasoning") return read_reasoning(item, chat);
  if (type == "function_call") {
    return chat.add_call({item.required_string("call_id"),
                          function_name(item, chat),
                          {},
                          item.string("arguments").value_or("")});
  }
  if (type == "custom_tool_call") {
    return chat.add_call({item.required_string("call_id"),
                          function_name(item, chat),
                          {},
                          chat.keep(custom_arguments(item.required_string("input")))});
  }
  if (type == "function_call_output" || type == "custom_tool_call_output") {
    return chat.add_result(item.required_string("call_id"), read_content(item, "output", chat));
  }
  if (is_clients_search(item)) return read_search_item(item, chat);
  if (type == "additional_tools" || type == "tool_search_output") return read_tools(item, chat);
  if (type == "compaction_trigger") {
    chat.echo().compacts = true;
    // In a user's turn it would make some templates drop their thoughts, and so miss the cache.
    return chat.add_instructions(kSummaryRequest);
  }
  if (const auto summary = item["encrypted_content"].string();
      summary.value_or("").starts_with(kSummaryHeading))
    return chat.add_user({*summary});
  if (!is_hosted(type)) read_other_item(item, type, chat);
}

void read_responses_tool_use(const JsonFields& body, ConversationBuilder& chat) {
  chat::ToolUse& use = chat.conversation().tool_use;
  use.parallel = body.boolean("parallel_tool_calls").value_or(true);
  if (!body["tool_choice"].is_object()) {
    use.choice = read_tool_mode(body, "tool_choice");
    return;
  }
  const JsonFields choice = *body.object("tool_choice");
  const std::string_view type = choice.required_string("type");
  if (type == "function" || type == "custom") return use.force(function_name(choice, chat));
  if (is_hosted(type))
    choice.reject("type",
                  fmt::format("is {}, a hosted tool, which this server cannot run", excerpt(type)));
  if (type != "allowed_tools") choice.reject("type", "must be function, custom or allowed_tools");

  choice.required_string("mode");
  use.choice = read_tool_mode(choice, "mode");
  choice.for_each_object("tools", [&](const JsonFields& tool) {
    if (!is_hosted(tool.required_string("type"))) use.allowed.insert(function_name(tool, chat));
  });
  if (use.allowed.empty()) choice.reject("tools", "must name at least one tool");
}

std::optional<generation::Constraint> read_text_format(const JsonFields& format) {
  const std::string_view type = format.required_string("type");
  if (type == "text") return std::nullopt;
  if (type == "json_object") return generation::Constraint{.field = format.path()};
  if (type != "json_schema") format.reject("type", "must be text, json_object or json_schema");
  return read_schema(format);
}

void refuse_what_is_not_here(const JsonFields& body, bool has_store) {
  if (!has_store) {
    refuse_if_set(body, "previous_response_id",
                  fmt::format("{}; send the whole conversation as 'input'", kNoStore));
  }
  for (const char* key : {"conversation", "prompt"})
    refuse_if_set(body, key, "this server keeps no such objects; send the content as 'input'");
  refuse_if_set(body, "background", "a response runs only while its client waits");
  constexpr std::string_view kUseChat = "asks for logprobs, which only chat completions give";
  if (body.integer("top_logprobs", 0) > 0) body.reject("top_logprobs", kUseChat);
  for (const Json& wanted : body.array("include")) {
    if (wanted.string() == "message.output_text.logprobs") body.reject("include", kUseChat);
  }
}

// A response repeats these.
std::string write_echo(const JsonFields& body, bool is_stored) {
  constexpr auto kDefaults = std::to_array<std::pair<std::string_view, std::string_view>>(
      {{"instructions", "null"},
       {"max_output_tokens", "null"},
       {"metadata", "{}"},
       {"parallel_tool_calls", "true"},
       {"previous_response_id", "null"},
       {"reasoning", "null"},
       {"temperature", "null"},
       {"text", R"({"format":{"type":"text"}})"},
       {"tool_choice", R"("auto")"},
       {"tools", "[]"},
       {"top_p", "null"}});
  std::string fields;
  JsonWriter json(fields);
  for (const auto& [key, absent] : kDefaults)
    json.key(key).raw(body[key].is_set() ? body[key].text() : absent);
  json.field("store", is_stored);
  return fields;
}

}  // namespace

Input read_responses_input(const JsonFields& body, Target target) {
  refuse_what_is_not_here(body, target.stored != nullptr);
  const Stored stored = target.stored != nullptr ? *target.stored : Stored();
  ConversationBuilder chat(body, target, {.messages = "input", .effort = "reasoning.effort"});
  read_tools(body, chat);
  chat.set_field("instructions");
  chat.add_instructions(body.string("instructions").value_or(""));
  const auto read_items = [&](Json items, std::string_view key) {
    for (std::size_t index = 0; const Json& item : items.items())
      read_item(JsonFields(item, fmt::format("{}[{}]", key, index++)), chat);
  };
  read_items(stored.history, "previous_response_id");
  chat.set_field("input");
  if (body["input"].is_array()) {
    read_items(stored.input.is_set() ? stored.input : body["input"], "input");
  } else if (body["input"].is_set() || !stored.history.is_set()) {
    chat.add_user({body.required_string("input")});
  }

  read_responses_tool_use(body, chat);
  if (chat.echo().compacts) chat.conversation().tool_use = {chat::ToolChoice::none};
  if (const auto reasoning = body.object("reasoning"))
    read_thinking_object(*reasoning, chat.conversation());
  chat.echo().fields = write_echo(body, !stored.id.empty());
  chat.echo().stored_id = stored.id;
  return std::move(chat).finish();
}

Options read_responses_options(const JsonFields& body, const chat::Model& model) {
  Options options = read_common_options(body, model, body.integer("max_output_tokens", 1));
  const auto text = body.object("text");
  if (const auto format = text ? text->object("format") : std::nullopt)
    options.sampling.constraint = read_text_format(*format);
  return options;
}

}  // namespace baton::api
