#include "relayed_reply.h"

#include "baton/api/reply_writer.h"
#include "baton/base/text.h"

namespace baton::api {
namespace {

using chat::PartKind;

void add_text(chat::Reply& reply, PartKind kind, Json value) {
  const std::string_view text = value.string().value_or("");
  if (text.empty()) return;
  const bool goes_on = !reply.parts.empty() && reply.parts.back().kind == kind;
  // Engines let the newline between two calls through.
  if (!goes_on && (kind == PartKind::call || (!reply.parts.empty() && trimmed(text).empty())))
    return;
  if (!goes_on) reply.parts.push_back({kind});
  reply.parts.back().text += text;
}

std::string_view called_name(Json call) {
  return call["function"]["name"].string().value_or("");
}

}  // namespace

Json message_of(Json choice) {
  return choice[choice["delta"].is_set() ? "delta" : "message"];
}

// vLLM's and SGLang's words.
std::optional<std::string_view> matched_stop_string(Json choice) {
  return choice["matched_stop"].string().or_else([&] { return choice["stop_reason"].string(); });
}

void read_relayed_call(Json call, chat::Reply& reply) {
  if (const std::string_view name = called_name(call); !name.empty()) {
    reply.parts.push_back({.kind = PartKind::call,
                           .name = std::string(name),
                           .call_id = std::string(call["id"].string().value_or(""))});
  }
  add_text(reply, PartKind::call, call["function"]["arguments"]);
}

void read_relayed(std::string_view json, chat::Reply& reply) {
  thread_local JsonParser parser;
  for (const Json& choice : parser.parse(json).value_or(Json())["choices"].items()) {
    const Json message = message_of(choice);
    const std::vector<Json> calls = message["tool_calls"].items();
    auto call = calls.begin();
    // The end of a call may share its event with the text that follows it.
    for (; call != calls.end() && called_name(*call).empty(); ++call)
      read_relayed_call(*call, reply);
    const bool has_new_name = message["reasoning"].is_set();
    add_text(reply, PartKind::reasoning, message[has_new_name ? "reasoning" : "reasoning_content"]);
    add_text(reply, PartKind::content, message["content"]);
    for (; call != calls.end(); ++call) read_relayed_call(*call, reply);
    if (const auto stop = matched_stop_string(choice)) reply.stop_string = *stop;
    if (choice["finish_reason"].string() == "length" && !reply.parts.empty()) {
      reply.parts.back().cut_short = reply.parts.back().kind == PartKind::call;
    }
  }
}

}  // namespace baton::api
