#include "baton/api/reply_writer.h"
#include "baton/base/json.h"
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

}  // namespace

void read_relayed(std::string_view json, chat::Reply& reply) {
  thread_local JsonParser parser;
  for (const Json& choice : parser.parse(json).value_or(Json())["choices"].items()) {
    const Json message = choice[choice["delta"].is_set() ? "delta" : "message"];
    const bool has_new_name = message["reasoning"].is_set();
    add_text(reply, PartKind::reasoning, message[has_new_name ? "reasoning" : "reasoning_content"]);
    add_text(reply, PartKind::content, message["content"]);
    for (const Json& call : message["tool_calls"].items()) {
      const Json function = call["function"];
      if (const std::string_view name = function["name"].string().value_or(""); !name.empty()) {
        reply.parts.push_back({.kind = PartKind::call,
                               .name = std::string(name),
                               .call_id = std::string(call["id"].string().value_or(""))});
      }
      add_text(reply, PartKind::call, function["arguments"]);
    }
    // vLLM's and SGLang's words.
    for (const char* key : {"stop_reason", "matched_stop"}) {
      if (const auto stop = choice[key].string()) reply.stop_string = *stop;
    }
    if (choice["finish_reason"].string() == "length" && !reply.parts.empty()) {
      reply.parts.back().cut_short = reply.parts.back().kind == PartKind::call;
    }
  }
}

}  // namespace baton::api
