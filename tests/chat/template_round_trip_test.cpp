// A model writes its calls as its template does. So what a template has written must read back.

#include "read_every_way.h"
#include "support/shared_data.h"

namespace baton::chat {
namespace {

constexpr std::string_view kCase = R"({
  "tool": {"type": "function", "function": {"name": "write_file", "description": "Writes.",
    "parameters": {"type": "object", "required": ["text"], "properties": {
      "text": {"type": "string", "description": "a"}, "zip": {"type": "string", "description": "b"},
      "count": {"type": "number", "description": "c"}, "force": {"type": "boolean", "description": "d"},
      "tags": {"type": "array", "items": {"type": "string"}, "description": "e"},
      "owner": {"type": "object", "description": "f"}}}}},
  "calls": [{"text": "  a <b> & \"é\"\n\t{\\n}\n", "zip": "00501", "count": -1.5, "force": true,
             "tags": ["x", "]"], "owner": {"id": [1, null]}},
            {"text": "true"}, {}]})";

void expect_round_trip(const Model& model, std::size_t call_count) {
  JsonParser parser;
  const Json sample = value_or_throw(parser.parse(kCase));
  std::vector<Json> arguments = sample["calls"].items();
  arguments.resize(call_count);
  Conversation conversation{.messages = {{.role = "user", .text_parts = {"The question"}}},
                            .tools = {sample["tool"]}};
  Conversation question = conversation;
  model.fit(question);
  const std::string prompt = model.render(question, {}).text;

  Message answer{.role = "assistant"};
  const char* id = model.tool_format() == "kimi_k2" ? "functions.write_file:0" : "abcdefghi";
  for (const Json& call : arguments) answer.tool_calls.push_back({id, "write_file", call});
  conversation.messages.push_back(answer);
  conversation.add_generation_prompt = false;
  model.fit(conversation);
  const std::string whole = model.render(conversation, {}).text;
  const std::string output =
      whole.substr(whole.starts_with(prompt) ? prompt.size() : whole.rfind("The question"));

  ReplyPlan plan = model.plan_reply(conversation, {});
  plan.opening = ReplyPlan::Opening::answer;
  Reply reply = read_every_way(model, plan, model.encode_raw(output, ""));
  std::erase_if(reply.parts, [](const ReplyPart& part) { return part.kind != PartKind::call; });
  ASSERT_EQ(reply.parts.size(), call_count) << output;
  for (std::size_t index = 0; index < call_count; ++index) {
    JsonParser read;
    EXPECT_EQ(reply.parts[index].name, "write_file");
    // Gemma's template sorts the keys.
    const Json found = read.parse(reply.parts[index].text).value_or(Json());
    EXPECT_TRUE(found.is_object() && found.members().size() == arguments[index].members().size())
        << output;
    for (const auto& [key, value] : arguments[index].members())
      EXPECT_EQ(found[key].text(), value.text()) << output;
  }
}

TEST(RoundTrip, DeepSeekV32sOwnFormat) {
  const auto model = load_byte_model({"<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>",
                                      "<｜User｜>", "<｜Assistant｜>", "｜DSML｜"},
                                     {.format = FormatKind::deepseek_v32});
  EXPECT_EQ(model->tool_format(), "deepseek_v32");
  EXPECT_EQ(model->reasoning_format(), "think");
  EXPECT_FALSE(model->habits(true).keeps_later_system_in_place);
  expect_round_trip(*model, 3);
}

TEST(RoundTrip, DeepSeekV4sOwnFormat) {
  const auto model = load_byte_model({"<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>",
                                      "<｜User｜>", "<｜Assistant｜>", "｜DSML｜"},
                                     {.format = FormatKind::deepseek_v4});
  EXPECT_EQ(model->tool_format(), "deepseek_v4");
  EXPECT_EQ(model->reasoning_format(), "think");
  expect_round_trip(*model, 3);
}

TEST(RoundTrip, EveryPublishedTemplateIsDetectedRightlyOrNotAtAll) {
  const auto folder = test::shared_data("templates");
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << "../shared/data is not here";
  const std::map<std::string_view, std::vector<std::string_view>> families{
      {"hermes",
       {"NousResearch-Hermes", "Qwen-Qwen", "ibm-granite", "trl-qwen3.", "trl-qwen3_i",
        "trl-qwen3_t", "trl-qwen3_v",
        // These have no format of their own.
        "google-gemma-2", "microsoft-Phi", "trl-gemma3", "trl-llama3"}},
      {"qwen3_coder", {"Qwen3-Coder", "Qwen3.5", "NVIDIA-Nemotron", "StepFun", "trl-qwen3_6"}},
      {"deepseek_v3", {"deepseek-ai-DeepSeek-R1", "llama-cpp-deepseek", "trl-deepseekv3"}},
      {"deepseek_v31", {"deepseek-ai-DeepSeek-V3.1", "sglang-deepseek"}},
      {"deepseek_v32", {"deepseek-ai-DeepSeek-V3.2"}},
      {"deepseek_v4", {"deepseek-ai-DeepSeek-V4"}},
      {"glm", {"GLM-", "trl-glm", "poolside"}},
      {"kimi_k2", {"moonshotai", "smg-Kimi", "Kimi-K2"}},
      {"minimax", {"MiniMax"}},
      {"mistral", {"Mistral-Small", "mistral-common", "mistralai-Ministral", "unsloth-mistral"}},
      {"mistral_json", {"mistralai-Mistral-Nemo"}},
      {"llama3_json", {"meta-llama"}},
      {"gemma4", {"google-gemma-4"}},
      {"seed_oss", {"ByteDance"}},
      {"learned", {"Apertus", "CohereForAI", "tencent", "unsloth-Apriel"}}};
  int detected = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    // Harmony needs its own tokens, and SmolLM3's template writes no call to read back.
    if (!name.ends_with(".jinja") || name.starts_with("openai") || name.contains("SmolLM3"))
      continue;
    SCOPED_TRACE(name);
    std::optional<std::string_view> wanted;
    for (const auto& [format, prefixes] : families) {
      if (std::ranges::any_of(prefixes,
                              [&](std::string_view prefix) { return name.starts_with(prefix); }))
        wanted = format;
    }
    const auto model = load_byte_model({}, {.template_file = entry.path()});
    EXPECT_EQ(model->tool_format(), wanted);
    if (!wanted) continue;
    // Llama's templates take one call a turn.
    EXPECT_EQ(model->habits(true).takes_several_calls, wanted != "llama3_json");
    expect_round_trip(*model, wanted == "llama3_json" ? 1 : 3);
    ++detected;
  }
  EXPECT_EQ(detected, 50);
}

}  // namespace
}  // namespace baton::chat
