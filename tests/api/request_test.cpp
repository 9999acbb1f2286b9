// An error names the field and the index that the client wrote, in whichever protocol.

#include <gtest/gtest.h>

#include "baton/api/prompts.h"

#include "support/byte_model.h"

namespace baton::api {
namespace {

std::string param_of(Protocol protocol, std::string_view text, chat::FormatKind format) {
  const auto model =
      chat::load_byte_model({"<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>", "<｜User｜>",
                             "<｜Assistant｜>", "<|start|>", "<|return|>", "<|channel|>",
                             "<|message|>", "<|end|>", "<|call|>", "<|constrain|>"},
                            {.format = format});
  JsonParser parser;
  const JsonFields body(value_or_throw(parser.parse(text)));
  const Result<> served = catching([&] {
    Request request = read_request(protocol, body, *model);
    make_prompts(request.input.value(), *model, "");
    if (!engines_speak(protocol)) write_as_chat(request, body, /*allow_media_urls=*/false);
  });
  return served ? "no error" : served.error().param;
}

TEST(FieldNames, AFormatsRefusalNamesTheItemThoughItemsWereMerged) {
  constexpr auto kFormat = chat::FormatKind::deepseek_v32;
  // In thinking mode, DeepSeek's encoder cannot go on from an answer that has no thought.
  EXPECT_EQ(param_of(Protocol::messages, R"({"max_tokens": 1, "system": "s",
                "thinking": {"type": "enabled"}, "messages": [{"role": "user", "content": "a"},
                {"role": "user", "content": "b"}, {"role": "assistant", "content": "c"}]})",
                     kFormat),
            "messages[2]");
}

TEST(FieldNames, AnImageIsNamedWhereTheClientPutIt) {
  constexpr auto kFormat = chat::FormatKind::harmony;
  EXPECT_EQ(param_of(Protocol::responses,
                     R"({"instructions": "s", "input": [{"role": "user", "content": "a"},
                {"role": "user", "content": [{"type": "input_image", "image_url": "/a.png"}]}]})",
                     kFormat),
            "input[1].content[0].image_url");
  EXPECT_EQ(
      param_of(Protocol::messages, R"({"max_tokens": 1, "system": "s", "messages": [{"role": "user",
                "content": [{"type": "image", "source": {"type": "url", "url": "/a.png"}}]}]})",
               kFormat),
      "messages[0].content[0].source.url");
}

TEST(FieldNames, AnEffortIsNamedAsInItsProtocol) {
  constexpr auto kFormat = chat::FormatKind::harmony;
  EXPECT_EQ(
      param_of(Protocol::responses, R"({"input": "a", "reasoning": {"effort": "vast"}})", kFormat),
      "reasoning.effort");
  EXPECT_EQ(param_of(Protocol::messages, R"({"max_tokens": 1, "output_config": {"effort": "vast"},
                "messages": [{"role": "user", "content": "a"}]})",
                     kFormat),
            "output_config.effort");
}

std::string harmony_prompt(std::string_view messages) {
  const auto model = chat::load_byte_model({"<|start|>", "<|return|>", "<|channel|>", "<|message|>",
                                            "<|end|>", "<|call|>", "<|constrain|>"},
                                           {.format = chat::FormatKind::harmony});
  JsonParser parser;
  const JsonFields body(
      value_or_throw(parser.parse(fmt::format(R"({{"messages": [{}]}})", messages))));
  return model->tokenizer().decode(read_prompt_ids(body, *model, "", {}), /*skip_special=*/false);
}

TEST(Harmony, AResultIsFromTheLatestCallSoFarWithItsId) {
  const auto loop = [](std::string_view tool) {
    return fmt::format(R"({{"role": "user", "content": "q"}}, {{"role": "assistant", "tool_calls":
        [{{"id": "call_0", "function": {{"name": "{}", "arguments": "{{}}"}}}}]}},
        {{"role": "tool", "tool_call_id": "call_0", "content": "r"}})",
                       tool);
  };
  const std::string prompt = harmony_prompt(loop("weather") + "," + loop("time"));
  EXPECT_TRUE(prompt.contains("functions.weather to=assistant"));
  EXPECT_TRUE(prompt.contains("functions.time to=assistant"));
}

TEST(Harmony, AnAnswerIsKeptThoughItsFirstPartIsEmpty) {
  EXPECT_TRUE(harmony_prompt(R"({"role": "user", "content": "q"}, {"role": "assistant", "content":
      [{"type": "text", "text": ""}, {"type": "text", "text": "ANSWER"}]},
      {"role": "user", "content": "r"})")
                  .contains("ANSWER"));
}

TEST(ControlTokens, WordsOfAnyScriptAreText) {
  for (const char* word : {"hello", "你好", "▁été", "\n\n", "２"})
    EXPECT_TRUE(chat::is_words_or_space(word)) << word;
  for (const char* mark : {"<a>", "｜", "【你】", "\xff"})
    EXPECT_FALSE(chat::is_words_or_space(mark)) << mark;
}

}  // namespace
}  // namespace baton::api
