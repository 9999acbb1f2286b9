// A model's output: a character for its format, a digit for how it opens, and the text.

#include "baton/chat/reply_reader.h"

#include "fuzzer.h"
#include "support/byte_model.h"

namespace baton::fuzz {
namespace {

std::vector<std::unique_ptr<chat::Model>> load_models() {
  std::vector<std::unique_ptr<chat::Model>> models;
  models.push_back(chat::load_byte_model({"<|start|>", "<|return|>", "<|channel|>", "<|message|>",
                                          "<|end|>", "<|call|>", "<|constrain|>"},
                                         {.format = chat::FormatKind::harmony}));
  for (const std::string_view format : chat::tool_format_names()) {
    models.push_back(
        chat::load_byte_model({"[TOOL_CALLS]", "[ARGS]", "[CALL_ID]", "｜DSML｜",
                               "<|tool_call_begin|>", "<|python_tag|>"},
                              {.tool_format = std::string(format), .reasoning_format = "think"}));
  }
  return models;
}

}  // namespace

void consume(std::string_view input) {
  static const auto models = load_models();
  const chat::Model& model = *models[take_choice(input, models.size())];
  const std::size_t opening = take_choice(input, 6);
  const chat::ReplyPlan plan{.opening = static_cast<chat::ReplyPlan::Opening>(3 - opening % 3),
                             .reads_calls = true,
                             .markers_may_be_spelled = opening >= 3,
                             .tools = {{"f", {{"s", 1}, {"n", 6}, {"x", 255}}}, {"g", {}}}};
  std::vector<TokenId> ids(input.begin(), input.end());
  for (TokenId& id : ids) id &= 0xff;
  if (is_utf8(input)) ids = model.encode_raw(input, "");

  const auto read_in_steps_of = [&](std::size_t step) {
    const chat::TextOptions options{.stop_strings = {"STOP", "TOPS"}};
    const generation::Sampling sampling;
    chat::Reply reply;
    chat::ReplyReader reader(model, plan, options, sampling, reply);
    for (std::size_t at = 0; at < ids.size(); at += step)
      reader.push(std::span(ids).subspan(at, std::min(step, ids.size() - at)));
    reader.finish(generation::FinishReason::stop);
    for (chat::ReplyPart& part : reply.parts) {
      require(is_utf8(part.text) && is_utf8(part.name), "every part is UTF-8");
      part.call_id.clear();
    }
    return reply.parts;
  };
  require(read_in_steps_of(1) == read_in_steps_of(ids.size()), "the steps make no difference");
}

}  // namespace baton::fuzz
