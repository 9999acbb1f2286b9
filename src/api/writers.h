#pragma once

#include "baton/api/reply_writer.h"
#include "baton/base/json.h"
#include "baton/base/json_writer.h"

namespace baton::api {

std::unique_ptr<ReplyWriter> make_openai_writer(const ReplyTerms& terms, std::string id,
                                                const tokenizer::Tokenizer& tokenizer);
std::unique_ptr<ReplyWriter> make_responses_writer(const ReplyTerms& terms, std::string id);
std::unique_ptr<ReplyWriter> make_messages_writer(const ReplyTerms& terms, std::string id);

// The fields of an entry in a chat's `tool_calls`.
void write_call(JsonWriter& json, const chat::ReplyPart& call, std::string_view arguments);
void write_custom_call(JsonWriter& json, const chat::ReplyPart& call);

// Appends an event that is named by its type. `write_fields` gets the open object.
template <class WriteFields>
void write_typed_event(std::string& events, std::string_view type, WriteFields write_fields) {
  events.append("event: ").append(type).append("\ndata: ");
  JsonWriter json(events);
  write_fields(json.begin_object().field("type", type));
  events += "}\n\n";
}

// For where only an object will do. Broken arguments are wrapped, as Anthropic's own guide does.
inline void write_arguments_object(JsonWriter& json, std::string_view arguments) {
  JsonParser parser;
  if (arguments.empty()) {
    json.raw("{}");
  } else if (parser.parse(arguments).value_or(Json()).is_object()) {
    // A line break between its members would cut an event in two.
    std::string line(arguments);
    std::ranges::replace_if(line, [](char byte) { return byte == '\n' || byte == '\r'; }, ' ');
    json.raw(line);
  } else {
    json.begin_object().field("INVALID_JSON", arguments).end_object();
  }
}

}  // namespace baton::api
