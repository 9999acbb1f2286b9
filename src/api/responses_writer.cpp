// OpenAI's Responses. Each part of a reply is one output item.

#include <ctime>

#include "baton/api/compaction.h"

#include "function_tools.h"
#include "writers.h"

namespace baton::api {
namespace {

using chat::PartKind;
using chat::Reply;
using chat::ReplyPart;
using generation::Usage;

void write_response_usage(JsonWriter& json, const Usage& usage) {
  json.begin_object().field("input_tokens", usage.prompt_tokens);
  json.key("input_tokens_details").begin_object().field("cached_tokens", usage.cached_tokens);
  json.field("cache_write_tokens", 0).end_object().field("output_tokens", usage.completion_tokens);
  json.key("output_tokens_details")
      .begin_object()
      .field("reasoning_tokens", usage.reasoning_tokens);
  json.end_object()
      .field("total_tokens", usage.prompt_tokens + usage.completion_tokens)
      .end_object();
}

std::string_view text_type(const ReplyPart& part) {
  return part.kind == PartKind::reasoning ? "reasoning_text" : "output_text";
}

void write_content_part(JsonWriter& json, const ReplyPart& part, std::string_view text) {
  json.begin_object().field("type", text_type(part)).field("text", text);
  if (part.kind == PartKind::content) json.key("annotations").raw("[]");
  json.end_object();
}

class ResponsesWriter final : public ReplyWriter {
 public:
  ResponsesWriter(const ReplyTerms& terms, std::string id) : terms_(terms), id_(std::move(id)) {}

  std::string write_whole(std::span<const Reply> choices, const Usage& usage) override {
    std::string body;
    JsonWriter json(body);
    write_ended_response(json, choices[0], usage);
    return body;
  }

  void write_progress(std::size_t, const Reply& reply, std::string& events) override {
    if (sequence_number_ == 0) write_start(events);
    if (terms_.echo.compacts) return;
    cursor_.read_on(
        reply, [&](const ReplyPart& part) { open_item(part, events); },
        [&](const ReplyPart& part, std::string_view text) {
          if (!is_custom(part)) write_text_event(events, part, "delta", text);
        },
        [&](const ReplyPart&) { close_item(reply, events); });
  }

  void write_end(std::span<const Reply> choices, const Usage& usage, std::string& events) override {
    for (const char* type : {"response.output_item.added", "response.output_item.done"}) {
      if (!terms_.echo.compacts) break;
      write_event(events, type, [&](JsonWriter& json) {
        write_compaction(json.field("output_index", 0).key("item"), choices[0]);
      });
    }
    write_event(
        events, is_incomplete(choices[0]) ? "response.incomplete" : "response.completed",
        [&](JsonWriter& json) { write_ended_response(json.key("response"), choices[0], usage); });
  }

  // Codex acts on the first of these. The Python SDK raises on an event that has an `error`.
  void write_failure(const Error& error, std::string& events) override {
    if (sequence_number_ == 0) write_start(events);
    const auto write_cause = [&](JsonWriter& json) -> JsonWriter& {
      return json.field("code", "server_error").field("message", error.message);
    };
    write_event(events, "response.failed", [&](JsonWriter& json) {
      begin_response(json.key("response"), "failed").key("output").raw("[]");
      write_cause(json.key("error").begin_object()).end_object().end_object();
    });
    write_event(events, "error", [&](JsonWriter& json) {
      write_cause(write_cause(json).key("error").begin_object()).end_object();
    });
  }

 private:
  void write_start(std::string& events) {
    for (const char* type : {"response.created", "response.in_progress"}) {
      write_event(events, type, [&](JsonWriter& json) {
        begin_response(json.key("response"), "in_progress").key("output").raw("[]").end_object();
      });
    }
  }

  const WrappedTool* wrapped(const ReplyPart& part) const {
    const auto found = terms_.echo.tools.find(part.name);
    return found == terms_.echo.tools.end() ? nullptr : &found->second;
  }

  bool is(WrappedTool::Kind kind, const ReplyPart& part) const {
    return wrapped(part) != nullptr && wrapped(part)->kind == kind;
  }
  bool is_custom(const ReplyPart& part) const { return is(WrappedTool::Kind::custom, part); }
  bool is_search(const ReplyPart& part) const { return is(WrappedTool::Kind::search, part); }

  // Not from the request's id, which a client may repeat. A stored item's names its response.
  std::string item_id(const ReplyPart& part, std::size_t index) const {
    constexpr std::array<std::string_view, 3> kPrefixes{"rs", "msg", "fc"};
    return fmt::format("{}_{}{}",
                       is_custom(part) ? "ctc" : kPrefixes.at(std::to_underlying(part.kind)),
                       items_id_, index);
  }

  JsonWriter& begin_response(JsonWriter& json, std::string_view status) const {
    json.begin_object().field("id", id_).field("object", "response").field("created_at", created_);
    return json.field("model", terms_.model).field("status", status).raw(terms_.echo.fields);
  }

  // A summary that is cut short is still better than none.
  bool is_incomplete(const Reply& reply) const {
    return reply.finish == chat::Finish::length && !terms_.echo.compacts;
  }

  // If the model never got past its reasoning, that is the summary.
  void write_compaction(JsonWriter& json, const Reply& reply) const {
    const bool has_content =
        std::ranges::count(reply.parts, PartKind::content, &ReplyPart::kind) > 0;
    std::string summary(kSummaryHeading);
    for (const ReplyPart& part : reply.parts) {
      if (part.kind == PartKind::content || !has_content) summary += part.text;
    }
    json.begin_object().field("id", "cmp_" + items_id_).field("type", "compaction");
    json.field("encrypted_content", summary).end_object();
  }

  void write_ended_response(JsonWriter& json, const Reply& reply, const Usage& usage) const {
    const bool at_limit = is_incomplete(reply);
    begin_response(json, at_limit ? "incomplete" : "completed").key("error").null();
    json.key("incomplete_details").raw(at_limit ? R"({"reason":"max_output_tokens"})" : "null");
    json.key("output").begin_array();
    if (terms_.echo.compacts) write_compaction(json, reply);
    for (std::size_t index = 0; index < reply.parts.size() && !terms_.echo.compacts; ++index)
      write_ended_item(json, reply, index);
    write_response_usage(json.end_array().key("usage"), usage);
    json.end_object();
  }

  void write_ended_item(JsonWriter& json, const Reply& reply, std::size_t index) const {
    const ReplyPart& part = reply.parts[index];
    const bool meets_limit =
        reply.finish == chat::Finish::length && index + 1 == reply.parts.size();
    const bool is_cut = part.kind == PartKind::call ? part.cut_short : meets_limit;
    write_item(json, part, index, is_cut ? "incomplete" : "completed", part.text);
  }

  void write_item(JsonWriter& json, const ReplyPart& part, std::size_t index,
                  std::string_view status, std::optional<std::string_view> text) const {
    json.begin_object().field("id", item_id(part, index)).field("status", status);
    if (part.kind == PartKind::call) {
      write_call(json, part, text.value_or(""));
    } else {
      if (part.kind == PartKind::content) json.field("type", "message").field("role", "assistant");
      if (part.kind == PartKind::reasoning)
        json.field("type", "reasoning").key("summary").raw("[]");
      json.key("content").begin_array();
      if (text) write_content_part(json, part, *text);
      json.end_array();
    }
    json.end_object();
  }

  void write_call(JsonWriter& json, const ReplyPart& call, std::string_view arguments) const {
    const WrappedTool* tool = wrapped(call);
    json.field("call_id", call.call_id);
    if (is_search(call)) {
      json.field("type", "tool_search_call").field("execution", "client");
      return write_arguments_object(json.key("arguments"), arguments);
    }
    json.field("name", tool != nullptr ? tool->name : call.name);
    if (tool != nullptr && !tool->group.empty()) json.field("namespace", tool->group);
    if (is_custom(call)) {
      json.field("type", "custom_tool_call").field("input", custom_input(arguments));
    } else {
      json.field("type", "function_call").field("arguments", arguments);
    }
  }

  void open_item(const ReplyPart& part, std::string& events) {
    write_event(events, "response.output_item.added", [&](JsonWriter& json) {
      json.field("output_index", cursor_.index()).key("item");
      write_item(json, part, cursor_.index(), "in_progress", std::nullopt);
    });
    write_content_part_event(events, part, "response.content_part.added", "");
  }

  void close_item(const Reply& reply, std::string& events) {
    const ReplyPart& part = reply.parts[cursor_.index()];
    const std::string text = is_custom(part) ? custom_input(part.text) : part.text;
    if (is_custom(part)) write_text_event(events, part, "delta", text);
    write_text_event(events, part, "done", text);
    write_content_part_event(events, part, "response.content_part.done", text);
    write_event(events, "response.output_item.done", [&](JsonWriter& json) {
      write_ended_item(json.field("output_index", cursor_.index()).key("item"), reply,
                       cursor_.index());
    });
  }

  JsonWriter& write_place(JsonWriter& json, const ReplyPart& part) const {
    json.field("item_id", item_id(part, cursor_.index())).field("output_index", cursor_.index());
    return part.kind == PartKind::call ? json : json.field("content_index", 0);
  }

  void write_content_part_event(std::string& events, const ReplyPart& part, std::string_view type,
                                std::string_view text) {
    if (part.kind == PartKind::call) return;
    write_event(events, type, [&](JsonWriter& json) {
      write_content_part(write_place(json, part).key("part"), part, text);
    });
  }

  // `step` is "delta" or "done".
  void write_text_event(std::string& events, const ReplyPart& part, std::string_view step,
                        std::string_view text) {
    if (is_search(part)) return;
    using Names = std::pair<std::string_view, std::string_view>;
    const auto [stream, key] = part.kind != PartKind::call ? Names(text_type(part), "text")
                               : is_custom(part) ? Names("custom_tool_call_input", "input")
                                                 : Names("function_call_arguments", "arguments");
    write_event(events, fmt::format("response.{}.{}", stream, step), [&](JsonWriter& json) {
      write_place(json, part).field(step == "delta" ? step : key, text);
      if (part.kind == PartKind::content) json.key("logprobs").raw("[]");
    });
  }

  template <class WriteFields>
  void write_event(std::string& events, std::string_view type, WriteFields write_fields) {
    write_typed_event(events, type, [&](JsonWriter& json) {
      write_fields(json.field("sequence_number", sequence_number_++));
    });
  }

  const ReplyTerms& terms_;
  std::string id_;
  std::string items_id_ = terms_.echo.stored_id.empty() ? random_id() : terms_.echo.stored_id;
  std::time_t created_ = std::time(nullptr);
  std::size_t sequence_number_ = 0;
  chat::ReplyCursor cursor_;
};

}  // namespace

std::unique_ptr<ReplyWriter> make_responses_writer(const ReplyTerms& terms, std::string id) {
  return std::make_unique<ResponsesWriter>(terms, std::move(id));
}

}  // namespace baton::api
