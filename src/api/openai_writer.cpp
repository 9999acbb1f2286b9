// Chat completions and completions.

#include <ctime>

#include "baton/base/working_set.h"

#include "function_tools.h"
#include "logprob_writer.h"
#include "writers.h"

namespace baton::api {
namespace {

using chat::PartKind;
using chat::Reply;
using chat::ReplyPart;
using generation::Usage;

void write_usage(JsonWriter& json, const Usage& usage) {
  json.begin_object()
      .field("prompt_tokens", usage.prompt_tokens)
      .field("completion_tokens", usage.completion_tokens)
      .field("total_tokens", usage.prompt_tokens + usage.completion_tokens);
  json.key("prompt_tokens_details")
      .begin_object()
      .field("cached_tokens", usage.cached_tokens)
      .end_object();
  json.key("completion_tokens_details")
      .begin_object()
      .field("reasoning_tokens", usage.reasoning_tokens)
      .end_object();
  json.end_object();
}

// A chat has one field for each kind of text, where its parts are joined by newlines.
std::optional<std::string> joined_text(const Reply& reply, PartKind kind) {
  std::optional<std::string> text;
  for (const ReplyPart& part : reply.parts) {
    if (part.kind != kind) continue;
    (text ? * text += '\n' : text.emplace()) += part.text;
  }
  return text;
}

std::string write_all(LogprobWriter& writer, const Reply& reply) {
  if (!reply.echo) return writer.write(reply.logprobs);
  std::vector<generation::TokenLogprobs> all = reply.echo->logprobs;
  all.insert(all.end(), reply.logprobs.begin(), reply.logprobs.end());
  return writer.write(all);
}

class OpenAiWriter final : public ReplyWriter {
 public:
  OpenAiWriter(const ReplyTerms& terms, std::string id, const tokenizer::Tokenizer& tokenizer)
      : terms_(terms),
        id_(std::move(id)),
        choices_(terms.choices,
                 {LogprobWriter(is_chat() ? Protocol::chat : Protocol::completions, tokenizer)}) {
    JsonWriter json(event_start_);
    write_heading(json, "chat.completion.chunk");
  }

  std::string write_whole(std::span<const Reply> choices, const Usage& usage) override {
    std::string body;
    JsonWriter json(body);
    write_heading(json, "chat.completion");
    json.begin_array();
    for (std::size_t index = 0; const Reply& reply : choices) {
      json.begin_object().field("index", index);
      if (is_chat()) {
        write_message(json.key("message"), reply);
      } else {
        json.field("text", (reply.echo ? reply.echo->text : "") +
                               joined_text(reply, PartKind::content).value_or(""));
      }
      LogprobWriter& logprobs = choices_[index++].logprob_writer;
      json.key("logprobs").raw(terms_.has_logprobs ? write_all(logprobs, reply) : "null");
      json.field("finish_reason", to_string(*reply.finish)).end_object();
    }
    write_usage(json.end_array().key("usage"), usage);
    json.end_object();
    return body;
  }

  void write_progress(std::size_t index, const Reply& reply, std::string& events) override {
    Choice& choice = choices_[index];
    WorkingSet::note(*this, choice);
    WorkingSet::note_bytes(event_start_.data(), event_start_.size());
    if (is_chat() && !std::exchange(has_begun_, true)) write_roles(events);
    if (reply.echo && !std::exchange(choice.has_echoed, true)) {
      if (terms_.has_logprobs) logprobs_json_ = choice.logprob_writer.write(reply.echo->logprobs);
      write_text(index, PartKind::content, reply.echo->text, events);
    }
    choice.tokens = reply.tokens;
    const auto logprobs = std::span(reply.logprobs).subspan(choice.logprobs);
    if (!logprobs.empty()) logprobs_json_ = choice.logprob_writer.write(logprobs);
    choice.logprobs = reply.logprobs.size();

    choice.cursor.read_on(
        reply, [&](const ReplyPart& part) { open_part(index, part, events); },
        [&](const ReplyPart& part, std::string_view text) {
          if (!is_custom(part)) write_text(index, part.kind, text, events);
        },
        [&](const ReplyPart& part) { close_part(index, part, events); });
    const bool lacks_content =
        reply.finish && terms_.may_call_tools &&
        choice.parts_of(PartKind::content) + choice.parts_of(PartKind::call) == 0;
    if (lacks_content) write_text(index, PartKind::content, "", events);
    if (!logprobs_json_.empty())
      write_event(index, events, [&](JsonWriter& json) { write_nothing(json); });
    if (reply.finish) {
      write_event(index, events, [&](JsonWriter& json) { write_nothing(json); }, reply.finish);
    }
  }

  void write_end(std::span<const Reply>, const Usage& usage, std::string& events) override {
    if (terms_.include_usage) {
      JsonWriter json(events += event_start_);
      write_usage(json.raw("[]").key("usage"), usage);
      events += "}\n\n";
    }
    events += "data: [DONE]\n\n";
  }

  void write_failure(const Error& error, std::string& events) override {
    events += fmt::format("data: {}\n\n", write_error(terms_.protocol, error));
  }

 private:
  // How far a choice's stream is.
  struct Choice {
    LogprobWriter logprob_writer;
    chat::ReplyCursor cursor;
    std::size_t logprobs = 0;
    std::size_t tokens = 0;
    std::array<std::size_t, 3> parts{};
    bool has_echoed = false;

    std::size_t& parts_of(PartKind kind) { return parts.at(std::to_underlying(kind)); }
  };

  bool is_chat() const { return terms_.protocol == Protocol::chat; }

  bool is_custom(const ReplyPart& part) const {
    return part.kind == PartKind::call && terms_.echo.tools.contains(part.name);
  }

  // Opens the reply's object, and leaves it open after the key "choices".
  void write_heading(JsonWriter& json, std::string_view chat_object) const {
    json.begin_object()
        .field("id", id_)
        .field("object", is_chat() ? chat_object : "text_completion")
        .field("created", created_)
        .field("model", terms_.model)
        .key("choices");
  }

  void write_reasoning(JsonWriter& json, std::string_view text) const {
    if (terms_.reasoning_field != ReasoningField::reasoning_content) json.field("reasoning", text);
    if (terms_.reasoning_field != ReasoningField::reasoning) json.field("reasoning_content", text);
  }

  void write_message(JsonWriter& json, const Reply& reply) const {
    const bool has_calls = std::ranges::count(reply.parts, PartKind::call, &ReplyPart::kind) > 0;
    std::optional<std::string> content = joined_text(reply, PartKind::content);
    if (!content && !has_calls) content.emplace();
    json.begin_object().field("role", "assistant").field("content", content);
    const auto reasoning = joined_text(reply, PartKind::reasoning);
    if (reasoning && terms_.shows_reasoning) write_reasoning(json, *reasoning);
    if (has_calls) {
      json.key("tool_calls").begin_array();
      for (const ReplyPart& part : reply.parts) {
        if (part.kind != PartKind::call) continue;
        json.begin_object();
        is_custom(part) ? write_custom_call(json, part) : write_call(json, part, part.text);
        json.end_object();
      }
      json.end_array();
    }
    json.end_object();
  }

  // All at once, since OpenAI's SDK needs the choices to begin in their order.
  void write_roles(std::string& events) {
    for (std::size_t index = 0; index < choices_.size(); ++index) {
      write_event(index, events, [&](JsonWriter& json) {
        json.field("role", "assistant");
        // A reply of calls alone has no content, not even an empty one.
        if (!terms_.may_call_tools) json.field("content", "");
      });
    }
  }

  void write_nothing(JsonWriter& json) const {
    if (!is_chat()) json.field("text", "");
  }

  // A call's delta is left open after its index.
  JsonWriter& begin_call_delta(JsonWriter& json, std::size_t index) {
    const std::size_t call = choices_[index].parts_of(PartKind::call) - 1;
    return json.key("tool_calls").begin_array().begin_object().field("index", call);
  }

  void open_part(std::size_t index, const ReplyPart& part, std::string& events) {
    const bool follows_another = choices_[index].parts_of(part.kind)++ > 0;
    if (is_custom(part)) return;
    if (part.kind == PartKind::call) {
      write_event(index, events, [&](JsonWriter& json) {
        write_call(begin_call_delta(json, index), part, "");
        json.end_object().end_array();
      });
    } else if (follows_another) {
      write_text(index, part.kind, "\n", events);
    }
  }

  // A custom tool's input is known only once its JSON string has ended.
  void close_part(std::size_t index, const ReplyPart& part, std::string& events) {
    if (!is_custom(part)) return;
    write_event(index, events, [&](JsonWriter& json) {
      write_custom_call(begin_call_delta(json, index), part);
      json.end_object().end_array();
    });
  }

  void write_text(std::size_t index, PartKind kind, std::string_view text, std::string& events) {
    if (kind == PartKind::reasoning && !terms_.shows_reasoning) return;
    write_event(index, events, [&](JsonWriter& json) {
      if (kind == PartKind::content) json.field(is_chat() ? "content" : "text", text);
      if (kind == PartKind::reasoning) write_reasoning(json, text);
      if (kind != PartKind::call) return;
      begin_call_delta(json, index).key("function").begin_object().field("arguments", text);
      json.end_object().end_object().end_array();
    });
  }

  // This runs for every token, so it mostly pastes text together. It takes the waiting logprobs.
  template <class WriteDelta>
  void write_event(std::size_t index, std::string& events, WriteDelta write_delta,
                   std::optional<chat::Finish> finish = std::nullopt) {
    events.append(event_start_).append(R"([{"index":)").append(std::to_string(index));
    events += is_chat() ? R"(,"delta":{)" : ",";
    JsonWriter json(events);
    write_delta(json);
    events += is_chat() ? R"(},"logprobs":)" : R"(,"logprobs":)";
    events += logprobs_json_.empty() ? "null" : std::exchange(logprobs_json_, {});
    events += R"(,"finish_reason":)";
    events += finish ? fmt::format("\"{}\"", to_string(*finish)) : "null";
    if (!terms_.running_prompt_tokens.empty()) return end_with_running_usage(index, events);
    events += terms_.include_usage ? "}],\"usage\":null}\n\n" : "}]}\n\n";
  }

  void end_with_running_usage(std::size_t index, std::string& events) const {
    const std::size_t prompt = terms_.running_prompt_tokens[index];
    const std::size_t output = choices_[index].tokens;
    events += fmt::format(
        R"(}}],"usage":{{"prompt_tokens":{},"completion_tokens":{},"total_tokens":{}}}}})", prompt,
        output, prompt + output);
    events += "\n\n";
  }

  const ReplyTerms& terms_;
  std::string id_;
  std::time_t created_ = std::time(nullptr);
  std::string event_start_ = "data: ";  // the part that every event repeats
  std::vector<Choice> choices_;
  bool has_begun_ = false;
  std::string logprobs_json_;
};

}  // namespace

void write_call(JsonWriter& json, const ReplyPart& call, std::string_view arguments) {
  json.field("id", call.call_id).field("type", "function").key("function");
  json.begin_object().field("name", call.name).field("arguments", arguments).end_object();
}

void write_custom_call(JsonWriter& json, const ReplyPart& call) {
  json.field("id", call.call_id).field("type", "custom").key("custom");
  json.begin_object().field("name", call.name).field("input", custom_input(call.text)).end_object();
}

std::unique_ptr<ReplyWriter> make_openai_writer(const ReplyTerms& terms, std::string id,
                                                const tokenizer::Tokenizer& tokenizer) {
  return std::make_unique<OpenAiWriter>(terms, std::move(id), tokenizer);
}

}  // namespace baton::api
