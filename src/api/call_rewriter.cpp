#include "baton/api/call_rewriter.h"

#include "relayed_reply.h"
#include "writers.h"

namespace baton::api {

using chat::PartKind;
using chat::ReplyPart;

void CallRewriter::rewrite(std::string& event) {
  if (!plan_.reads_calls && (!is_for_client_ || terms_.echo.tools.empty())) return;
  thread_local JsonParser parser;
  std::string text;
  JsonWriter json(text);
  json.begin_object();
  for (const auto& [key, value] : parser.parse(event).value_or(Json()).members()) {
    if (key != "choices") {
      json.key(key).raw(value.text());
      continue;
    }
    json.key(key).begin_array();
    for (const Json& choice : value.items()) write_choice(json, choice);
    json.end_array();
  }
  json.end_object();
  event = std::move(text);
}

void CallRewriter::write_choice(JsonWriter& json, Json given) {
  const std::uint64_t index = given["index"].unsigned_integer().value_or(0);
  if (index >= terms_.choices) {
    json.raw(given.text());
    return;
  }
  Choice& choice = choices_[index];
  if (plan_.reads_calls && !choice.reader)
    choice.reader = std::make_unique<chat::AnswerReader>(model_, plan_, choice.reply);
  if (!choice.reply.finish) read_choice(given, choice);

  const bool ends_in_calls = choice.reader && choice.reply.finish == chat::Finish::tool_calls;
  json.begin_object();
  for (const auto& [key, value] : given.members()) {
    if (key == "finish_reason" && value.is_set() && ends_in_calls) {
      json.field(key, "tool_calls");
    } else if (key != "delta" && key != "message") {
      json.key(key).raw(value.text());
    }
  }
  write_message(json.key(terms_.stream ? "delta" : "message"), message_of(given), choice);
  json.end_object();
}

void CallRewriter::read_choice(Json given, Choice& choice) {
  using enum generation::FinishReason;
  const Json message = message_of(given);
  if (choice.reader) {
    choice.reader->push(message["content"].string().value_or(""));
  } else {
    for (const Json& call : message["tool_calls"].items()) read_relayed_call(call, choice.reply);
  }
  const auto finish = given["finish_reason"].string();
  if (!finish) return;
  const generation::FinishReason reason = finish == "length" ? length : stop;
  if (!choice.reader) return choice.reply.end(reason);
  choice.reader->finish(reason, reason == length || matched_stop_string(given).has_value());
}

void CallRewriter::write_message(JsonWriter& json, Json given, Choice& choice) const {
  const News news = take_news(choice);
  json.begin_object();
  for (const auto& [key, value] : given.members()) {
    if (key != "tool_calls" && (key != "content" || !choice.reader))
      json.key(key).raw(value.text());
  }
  // A reply of calls alone has no content, not even an empty one.
  const bool is_empty = choice.reply.finish && choice.reply.parts.empty();
  if (choice.reader && (!news.content.empty() || is_empty)) {
    json.field("content", news.content);
  } else if (choice.reader && !terms_.stream) {
    json.key("content").raw("null");
  }
  if (!news.calls.empty()) {
    json.key("tool_calls").begin_array();
    for (const std::string& call : news.calls) json.raw(call);
    json.end_array();
  }
  json.end_object();
}

CallRewriter::News CallRewriter::take_news(Choice& choice) const {
  News news;
  const auto add_call = [&](auto write_fields) {
    JsonWriter json(news.calls.emplace_back());
    json.begin_object();
    if (terms_.stream) json.field("index", choice.calls - 1);
    write_fields(json);
    json.end_object();
  };
  // A call goes out with the arguments that it has so far, so only an earlier event's call gets
  // more.
  bool has_opened = false;
  const auto open = [&](const ReplyPart& part) {
    has_opened = true;
    if (part.kind != PartKind::call) {
      // `read_relayed` makes a part of its own of text that follows a call in a later event.
      if (is_for_client_ ? choice.has_content : !news.content.empty()) news.content += '\n';
      choice.has_content = true;
      return;
    }
    ++choice.calls;
    if (!is_custom(part)) add_call([&](JsonWriter& json) { write_call(json, part, part.text); });
  };
  const auto add = [&](const ReplyPart& part, std::string_view text) {
    if (part.kind != PartKind::call) {
      news.content += text;
    } else if (!has_opened && !is_custom(part)) {
      add_call([&](JsonWriter& json) {
        json.key("function").begin_object().field("arguments", text).end_object();
      });
    }
  };
  // A custom tool's input is known only once its JSON string has ended.
  const auto close = [&](const ReplyPart& part) {
    if (is_custom(part)) add_call([&](JsonWriter& json) { write_custom_call(json, part); });
  };
  choice.cursor.read_on(choice.reply, open, add, close);
  return news;
}

bool CallRewriter::is_custom(const ReplyPart& part) const {
  return is_for_client_ && part.kind == PartKind::call && terms_.echo.tools.contains(part.name);
}

}  // namespace baton::api
