#include "thinking.h"

#include <algorithm>

namespace baton::api {
namespace {

void set_thinking(bool thinks, chat::Conversation& conversation) {
  conversation.enable_thinking = thinks;
  // A model that cannot stop thinking then thinks as little as it can.
  if (!thinks && !conversation.reasoning_effort) conversation.reasoning_effort = "none";
}

// A negative one stands for no limit.
void read_budget(const JsonFields& parent, std::string_view key, chat::Conversation& conversation) {
  const auto budget = parent.integer(key, -1);
  if (!budget) return;
  if (*budget > 0) conversation.thinking_budget = budget;
  set_thinking(*budget != 0, conversation);
}

void read_thinking_field(const JsonFields& body, std::string_view key,
                         chat::Conversation& conversation) {
  const Json value = body[key];
  if (key == "thinking_budget") return read_budget(body, key, conversation);
  if (const auto thinks = value.boolean()) return set_thinking(*thinks, conversation);
  if (const auto effort = value.string()) return set_effort(*effort, conversation);
  read_thinking_object(body.required_object(key), conversation);
}

}  // namespace

void set_effort(std::string_view effort, chat::Conversation& conversation) {
  constexpr auto kOff = std::to_array<std::string_view>({"none", "off", "disabled", "false"});
  constexpr auto kOn =
      std::to_array<std::string_view>({"on", "enabled", "true", "adaptive", "auto"});
  conversation.enable_thinking = std::ranges::count(kOff, effort) == 0;
  if (std::ranges::count(kOn, effort) == 0)
    conversation.reasoning_effort = *conversation.enable_thinking ? effort : "none";
  if (conversation.reasoning_effort != effort) conversation.has_new_thinking = true;
}

void read_thinking_object(const JsonFields& object, chat::Conversation& conversation) {
  for (const char* key : {"budget_tokens", "max_tokens"}) read_budget(object, key, conversation);
  if (const auto effort = object.string("effort")) set_effort(*effort, conversation);
  if (const auto thinks = object.boolean("enabled")) set_thinking(*thinks, conversation);
  if (const auto type = object.string("type")) set_thinking(*type != "disabled", conversation);
}

// A plain yes or no outweighs an effort or a budget, so those are read first.
void read_chat_thinking(const JsonFields& body, chat::Conversation& conversation) {
  if (const auto effort = body.string("reasoning_effort")) set_effort(*effort, conversation);
  for (const std::string_view key : kOtherThinkingFields) {
    if (!body[key].is_set()) continue;
    read_thinking_field(body, key, conversation);
    conversation.has_new_thinking = true;
  }
}

}  // namespace baton::api
