#include "baton/base/text.h"

#include "unreadable_parts.h"

namespace baton::api {

Input read_input(Protocol protocol, const JsonFields& body, const chat::Model& model,
                 EngineRoute route, const Stored* stored) {
  if (protocol == Protocol::completions) return read_completion_input(body, model);
  const auto read = protocol == Protocol::chat        ? read_chat_input
                    : protocol == Protocol::responses ? read_responses_input
                                                      : read_messages_input;
  Input input = read(body, {model, route, stored});
  model.fit(*input.conversation);
  return input;
}

Request read_request(Protocol protocol, const JsonFields& body, const chat::Model& model,
                     EngineRoute route, const Stored* stored) {
  if (engines_speak(protocol)) {
    Request request{protocol, read_openai_options(protocol == Protocol::chat, body, model),
                    catching([&] { return read_input(protocol, body, model, route); })};
    // The engine could not read that either.
    if (!request.input && request.input.error().code == kUnreadablePart)
      throw Failure(request.input.error());
    return request;
  }
  Input input = read_input(protocol, body, model, route, stored);
  Options options = protocol == Protocol::responses ? read_responses_options(body, model)
                                                    : read_messages_options(body, model);
  options.text.continues_prompt = input.conversation->continue_final_message;
  return {protocol, std::move(options), std::move(input)};
}

Protocol chat_or_completion(const JsonFields& body) {
  return body["messages"].is_set() ? Protocol::chat : Protocol::completions;
}

void read_template_arguments(const JsonFields& body, chat::Conversation& conversation) {
  if (const auto arguments = body.object("chat_template_kwargs"))
    conversation.template_arguments = arguments->json().members();
}

chat::ToolChoice read_tool_mode(const JsonFields& parent, std::string_view key) {
  const std::string_view mode = parent.string(key).value_or("auto");
  if (std::ranges::count(chat::kToolChoiceNames, mode) == 0)
    parent.reject(key, "must be none, auto or required");
  return from_name<chat::ToolChoice>(chat::kToolChoiceNames, mode);
}

void check_conversation(const chat::Conversation& conversation) {
  if (conversation.messages.empty())
    reject_field(conversation.fields.messages, "must hold at least one message");
  std::set<std::string_view> unknown = conversation.tool_use.allowed;
  for (const Json& tool : conversation.tools)
    unknown.erase(tool["function"]["name"].string().value_or(""));
  if (!unknown.empty()) {
    reject_field(
        "tool_choice",
        fmt::format("names '{}', which is not among the tools that this server can offer the model",
                    excerpt(*unknown.begin())));
  }
  if (conversation.tool_use.choice == chat::ToolChoice::required && conversation.tools.empty())
    reject_field("tool_choice", "needs 'tools'");
}

}  // namespace baton::api
