// No control token can come from users' text: for every template, and every place where text can
// go.

#include <random>
#include <regex>
#include <set>

#include <gtest/gtest.h>

#include "baton/api/forwarding.h"
#include "baton/api/prompts.h"
#include "baton/base/file.h"
#include "baton/base/json_writer.h"

#include "support/byte_model.h"
#include "support/shared_data.h"

namespace baton::api {
namespace {

// Each @ is a place for text. One at a time is filled, and the others are left out.
constexpr std::string_view kChat = R"({
  "messages": [
    {"role": "system", "content": "Be brief.", "name": "s@"},
    {"role": "user", "content": "a@", "name": "n@"},
    {"role": "assistant", "content": "Yes."},
    {"role": "user", "content": [{"type": "text", "text": "b@"}, {"type": "text", "text": "c@"}]},
    {"role": "assistant", "content": "", "tool_calls": [{"id": "abcdefghi@", "type": "function",
      "function": {"name": "f@", "arguments": "{\"k@\": \"v@\", \"o\": {\"i@\": [\"j@\"]}}"}}]},
    {"role": "tool", "tool_call_id": "abcdefghi@", "name": "f@", "content": "r@"}],
  "documents": [{"title": "t@", "text": "d@", "k@": "v"}],
  "chat_template_kwargs": {"xml_tools": [{"name": "x@"}]},
  "tools": [{"type": "function", "function": {"name": "f@", "description": "d@", "x@": "y@",
    "parameters": {"type": "object", "required": ["r@"], "description": "p@", "properties": {
      "k@": {"type": "string", "description": "e@", "enum": ["one@"], "default": "two@",
             "title": "three@", "z@": "four@"},
      "o": {"type": "array", "description": "g", "items": {"type": "string", "description": "h@"}}}}}}]})";

// For templates that refuse calls or a system message.
constexpr std::string_view kPlainChat = R"({
  "messages": [{"role": "user", "content": "a@", "name": "n@"},
               {"role": "assistant", "content": "Yes."},
               {"role": "user", "content": "b@"}],
  "documents": [{"title": "t@", "text": "d@"}],
  "tools": [{"type": "function", "function": {"name": "f@", "description": "d@",
             "parameters": {"type": "object", "properties": {}}}}]})";

constexpr std::string_view kBareChat = R"({"messages": [{"role": "user", "content": "a@"}]})";

constexpr std::string_view kResponses = R"({
  "tools": [{"type": "namespace", "name": "g@", "tools": [
              {"type": "function", "name": "f@", "description": "d@"}]},
            {"type": "custom", "name": "c", "format": {"definition": "g@"}}],
  "input": [{"role": "user", "content": "a@"},
            {"type": "custom_tool_call", "call_id": "abcdefghi", "name": "c@", "input": "i@"},
            {"type": "custom_tool_call_output", "call_id": "abcdefghi", "output": "o@"}]})";

constexpr std::string_view kMessages = R"({
  "max_tokens": 1,
  "tools": [{"name": "f@", "description": "d@", "input_schema": {"type": "object", "properties": {}}}],
  "messages": [
    {"role": "user", "content": [{"type": "document", "source": {"type": "text", "data": "d@"}}]},
    {"role": "assistant", "content": [
      {"type": "tool_use", "id": "abcdefghi", "name": "f@", "input": {"k@": "v@"}}]},
    {"role": "user", "content": [
      {"type": "tool_result", "tool_use_id": "abcdefghi", "content": "r@"},
      {"type": "text", "text": "t@"}]}]})";

// `text` needs no escaping.
std::string fill(std::string_view body, std::size_t place, std::string_view text) {
  std::string filled;
  for (std::size_t seen = 0; const char byte : body) {
    if (byte != '@') {
      filled += byte;
    } else if (seen++ == place) {
      filled += text;
    }
  }
  return filled;
}

std::string forwarded(const JsonFields& body, const chat::Model& model) {
  std::string text;
  JsonWriter json(text);
  json.begin_object();
  for (const auto& [key, value] : body.json().members())
    json.key(key).raw(write_forwarded_field(key, value, {model.guarded_tokens()}));
  json.end_object();
  return text;
}

// The ids of its prompt that are no bytes. Nothing if the template refuses it.
std::optional<std::vector<TokenId>> structure_of(std::string_view kind, const std::string& text,
                                                 const chat::Model& model) {
  Protocol protocol = kind == kResponses ? Protocol::responses : Protocol::chat;
  if (kind == kMessages) protocol = Protocol::messages;
  JsonParser parser;
  JsonFields body(value_or_throw(parser.parse(text)));
  Request request = read_request(protocol, body, model);
  auto prompts = catching([&] { return make_prompts(request.input.value(), model, ""); });
  if (!prompts) return std::nullopt;
  std::vector<TokenId> ids = prompts->at(0).ids.to_vector();

  JsonParser as_chat;
  if (!engines_speak(protocol)) {
    body = JsonFields(value_or_throw(as_chat.parse(write_as_chat(request, body, false))));
    EXPECT_EQ(read_prompt_ids(body, model, ""), ids) << "passthrough must send the same chat";
  }
  JsonParser again;
  const JsonFields passed_on(value_or_throw(again.parse(forwarded(body, model))));
  const Input sent = read_input(Protocol::chat, passed_on, model);
  EXPECT_FALSE(catching([&] {
                 return has_typed_control_tokens(*sent.conversation, model, "");
               }).value_or(false));
  std::erase_if(ids, [](TokenId id) { return id < 256; });
  return ids;
}

// Returns how many places the template has taken text in.
int expect_text_to_stay_text(const chat::Model& model, const std::vector<std::string>& markers) {
  std::mt19937 random(1);
  int taken = 0;
  for (const std::string_view kind : {kChat, kPlainChat, kBareChat, kResponses, kMessages}) {
    for (std::size_t place = 0; std::cmp_less(place, std::ranges::count(kind, '@')); ++place) {
      std::vector<std::string> shuffled = markers;
      std::ranges::shuffle(shuffled, random);
      std::string typed;
      for (const std::string& marker : shuffled) typed += marker + (random() % 2 == 0 ? "x" : "");
      const auto plain = structure_of(kind, fill(kind, place, "x"), model);
      const auto forged = structure_of(kind, fill(kind, place, typed + "x"), model);
      if (!plain || !forged) continue;
      EXPECT_EQ(*forged, *plain) << fill(kind, place, "HERE");
      ++taken;
    }
  }
  return taken;
}

// Whatever in a template looks as if its model's tokenizer could have it as a token.
std::vector<std::string> find_markers(const std::string& source) {
  static const std::regex marker(R"(<[^<>\s"'\\{}=+~]{2,48}>|\[/?[A-Z_]{4,}\])");
  std::set<std::string> found;
  for (std::sregex_iterator match(source.begin(), source.end(), marker), end; match != end; ++match)
    found.insert(match->str());
  return {found.begin(), found.end()};
}

int check_template(const std::filesystem::path& file) {
  SCOPED_TRACE(file.filename().string());
  std::vector<std::string> markers = find_markers(value_or_throw(read_file(file)));
  // Qwen3-Coder makes these from a schema's keys, and they are no tokens of its model.
  std::erase_if(markers, [](const std::string& each) { return each.ends_with("description>"); });
  markers.emplace_back("<|unmentioned|>");
  return expect_text_to_stay_text(*chat::load_byte_model({}, {.template_file = file}, markers),
                                  markers);
}

constexpr const char* kOwnTemplate = BATON_SOURCE_DIR "/tests/fuzz/corpus/template/chat";

TEST(UsersText, StaysTextInOurOwnTemplate) {
  EXPECT_GT(check_template(kOwnTemplate), 40);
}

TEST(UsersText, StaysTextInKimisToolDeclarations) {
  EXPECT_GT(check_template(BATON_SOURCE_DIR "/tests/fuzz/corpus/template/typescript_tools"), 40);
}

TEST(UsersText, StaysTextInEveryPublishedTemplate) {
  const auto folder = test::shared_data("templates");
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << "../shared/data is not here";
  int tried = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() != ".jinja") continue;
    EXPECT_GT(check_template(entry.path()), 0) << entry.path();
    ++tried;
  }
  EXPECT_GT(tried, 50);
}

TEST(UsersText, StaysTextInTheNativeFormats) {
  const std::vector<std::string> deepseek{"<｜begin▁of▁sentence｜>",
                                          "<｜end▁of▁sentence｜>",
                                          "<｜User｜>",
                                          "<｜Assistant｜>",
                                          "｜DSML｜",
                                          "<think>",
                                          "</think>"};
  const std::vector<std::string> harmony{"<|start|>",   "<|return|>", "<|channel|>",
                                         "<|message|>", "<|end|>",    "<|call|>"};
  for (const auto& [format, markers] : {std::pair(chat::FormatKind::deepseek_v32, deepseek),
                                        std::pair(chat::FormatKind::deepseek_v4, deepseek),
                                        std::pair(chat::FormatKind::harmony, harmony)}) {
    const auto model = chat::load_byte_model({}, {.format = format}, markers);
    EXPECT_GT(expect_text_to_stay_text(*model, markers), 40);
  }
}

std::vector<TokenId> ids_of(const chat::Model& model, const std::vector<chat::Message>& messages) {
  return model.encode(model.render({.messages = messages}, {}), "").to_vector();
}

TEST(UsersText, AddedTokensThatArePlainTextKeepTheirIds) {
  const std::vector<std::string> plain{"    ", "\n\n", "<table>", "</h1>", "hello", "->", "..."};
  const auto model = chat::load_byte_model({}, {.template_file = kOwnTemplate}, plain);
  for (TokenId id = 256; const std::string& text : plain)
    EXPECT_EQ(std::ranges::count(ids_of(*model, {{"user", {"a" + text + "b"}}}), id++), 1) << text;
}

TEST(UsersText, TheModelsOwnMarkersComeBackAsTheIdsThatItWrote) {
  const auto model =
      chat::load_byte_model({}, {.template_file = kOwnTemplate}, {"<think>", "</think>"});
  const std::vector<TokenId> output{256, 'a', 257, 'b'};
  const std::string text = model->tokenizer().decode(output, true);
  const std::vector<TokenId> ids = ids_of(*model, {{"user", {text}}, {"assistant", {text}}});
  EXPECT_FALSE(std::ranges::search(ids, output).empty());
  EXPECT_EQ(std::ranges::count(ids, 256), 1);
}

class PublishedTokenizer : public testing::TestWithParam<std::string> {};

// A merge of the vocabulary could give a token that was not matched as a whole.
TEST_P(PublishedTokenizer, GivesNoControlTokenForItsSpellingAndKeepsHtmlAndSpaces) {
  const auto data = test::shared_data("tokenizers") / GetParam();
  if (!std::filesystem::exists(data)) GTEST_SKIP() << "../shared/data is not here";
  const test::TempDir folder;
  const std::string json = test::read_gzip(data / "tokenizer.json.gz");
  folder.write("tokenizer.json", json);
  folder.write("tokenizer_config.json", R"({"chat_template": "{{ messages[0].content }}"})");
  const chat::Model model(folder.path(), {});

  JsonParser parser;
  const std::regex structural(R"(<(\||｜|/?think|/?tool_).*)");
  for (const Json& token : value_or_throw(parser.parse(json))["added_tokens"].items()) {
    const std::string spelling(*token["content"].string());
    if (token["special"].boolean() != true && !std::regex_match(spelling, structural)) continue;
    const std::vector<TokenId> ids = ids_of(model, {{"user", {spelling}}});
    EXPECT_EQ(std::ranges::count(ids, *token["id"].integer()), 0) << spelling;
  }
  constexpr std::string_view kPage = "<table><tr><td><b>a</b>\n\n\n\t\t        <code>x</code>";
  EXPECT_EQ(ids_of(model, {{"user", {kPage}}}), model.encode_raw(kPage, ""));
}

INSTANTIATE_TEST_SUITE_P(Families, PublishedTokenizer,
                         testing::Values("deepseek-v3", "gemma3", "gpt-oss", "kimi-k2", "llama3",
                                         "mistral-7b", "mistral-tekken", "qwen3"));

}  // namespace
}  // namespace baton::api
