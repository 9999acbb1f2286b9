#include "text_commands.h"

#include <iostream>

#include "baton/api/prompts.h"
#include "baton/base/clock.h"
#include "baton/base/json_writer.h"
#include "baton/hub/hub.h"
#include "baton/jinja/template.h"

namespace baton::cli {
namespace {

// YYYY-MM-DD, and perhaps a time after T or a space.
std::optional<std::tm> parse_time(const std::string& text) {
  for (const char* format : {"%Y-%m-%d", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S"}) {
    std::tm time{};
    const char* rest = strptime(text.c_str(), format, &time);
    if (rest == nullptr || *rest != '\0' || text.find('-') != 4) continue;
    // This fills in the weekday, and moves a day that the month does not have.
    const int day = time.tm_mday;
    timegm(&time);
    if (time.tm_mday == day) return time;
  }
  return std::nullopt;
}

// `answer` writes the fields of one line's reply. Each is flushed, for callers that wait for it.
void answer_lines(const std::function<void(const JsonFields&, JsonWriter&)>& answer) {
  std::ios::sync_with_stdio(false);
  JsonParser parser;
  for (std::string line; std::getline(std::cin, line);) {
    std::string reply;
    const Result<> answered = catching([&] {
      JsonWriter json(reply);
      answer(JsonFields(value_or_throw(parser.parse(line))), json.begin_object());
      json.end_object();
    });
    if (!answered) {
      reply.clear();
      JsonWriter(reply).begin_object().field("error", answered.error().message).end_object();
    }
    if (!(std::cout << reply << '\n' << std::flush))
      throw Failure({ErrorKind::internal, "cannot write the output"});
  }
}

}  // namespace

void run_tokenize(const TokenizeOptions& options) {
  const std::optional<std::tm> date = options.date ? parse_time(*options.date) : local_time();
  if (!date) throw_invalid("--date must be a date like 2026-12-25, not '{}'", *options.date);
  chat::PromptOptions prompts{.template_file = options.template_file,
                              .allow_control_tokens = options.allow_control_tokens};
  if (options.format)
    prompts.format = from_name<chat::FormatKind>(chat::kFormatNames, *options.format);
  const chat::Model model(value_or_throw(hub::locate({options.model}, hub::Files::text)), prompts);

  answer_lines([&](const JsonFields& line, JsonWriter& json) {
    const std::string_view salt = api::read_cache_salt(line);
    if (line["messages"].is_set()) {
      api::Input input = api::read_input(api::Protocol::chat, line, model);
      api::require_text(input);
      const chat::PromptText prompt = api::render_chat(*input.conversation, model, *date);
      json.field("text", prompt.text).field("ids", model.encode(prompt, salt).to_vector());
    } else if (const auto text = line.string("text")) {
      json.field("ids", model.encode_raw(*text, salt));
    } else {
      throw_invalid("a line needs 'text' or 'messages'");
    }
  });
}

void run_render(const std::string& template_file) {
  const auto parsed = jinja::Template::parse(chat::read_template_file(template_file));
  if (!parsed) throw_invalid("{}: {}", template_file, parsed.error().message);

  answer_lines([&](const JsonFields& line, JsonWriter& json) {
    if (!line.object("context")) line.reject("context", "is required");
    const auto given_time = line.string("now");
    const std::optional<std::tm> now =
        given_time ? parse_time(std::string(*given_time)) : local_time();
    if (!now) line.reject("now", "must be a local time like 2026-12-25T09:30:00");

    jinja::Variables variables;
    for (const auto& [name, value] : line["context"].members()) {
      variables.emplace_back(name, jinja::Value::from_json(value));
    }
    json.field("text", value_or_throw(parsed->render(variables, *now)).text);
  });
}

}  // namespace baton::cli
