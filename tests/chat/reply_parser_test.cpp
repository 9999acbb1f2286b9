#include <random>

#include "read_every_way.h"
#include "reply/typed_value.h"

namespace baton::chat {
namespace {

using generation::FinishReason;
using Opening = ReplyPlan::Opening;

struct Sample {
  const char* format;
  const char* first;   // calls f with {"s": "00501", "n": 7}
  const char* second;  // calls g with nothing
};

const std::vector<Sample> samples{
    {"hermes", R"(<tool_call>
{"name": "f", "arguments": {"s": "00501", "n": 7}}
</tool_call>)",
     "\n<tool_call>\n{\"name\": \"g\", \"arguments\": {}}\n</tool_call>"},
    {"qwen3_coder",
     "<tool_call>\n<function=f>\n<parameter=s>\n00501\n</parameter>\n<parameter=n>\n7\n</"
     "parameter>\n</function>\n</tool_call>",
     "\n<tool_call>\n<function=g>\n</function>\n</tool_call>"},
    {"deepseek_v3",
     "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>f\n```json\n{\"s\": "
     "\"00501\", \"n\": 7}\n```<｜tool▁call▁end｜>",
     "\n<｜tool▁call▁begin｜>function<｜tool▁sep｜>g\n```json\n{}\n```<｜tool▁call▁end｜><"
     "｜tool▁calls▁end｜>"},
    {"deepseek_v31",
     R"(<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>f<｜tool▁sep｜>{"s": "00501", "n": 7}<｜tool▁call▁end｜>)",
     "<｜tool▁call▁begin｜>g<｜tool▁sep｜><｜tool▁call▁end｜><｜tool▁calls▁end｜>"},
    {"deepseek_v32", R"(<｜DSML｜function_calls>
<｜DSML｜invoke name="f">
<｜DSML｜parameter name="s" string="true">00501</｜DSML｜parameter>
<｜DSML｜parameter name="n" string="false">7</｜DSML｜parameter>
</｜DSML｜invoke>)",
     "\n<｜DSML｜invoke name=\"g\">\n\n</｜DSML｜invoke>\n</｜DSML｜function_calls>"},
    {"glm",
     "<tool_call>f\n<arg_key>s</arg_key>\n<arg_value>00501</arg_value><arg_key>n</"
     "arg_key><arg_value>7</arg_value>\n</tool_call>",
     "<tool_call>g</tool_call>"},
    {"kimi_k2",
     R"(<|tool_calls_section_begin|><|tool_call_begin|>functions.f:0<|tool_call_argument_begin|>{"s": "00501", "n": 7}<|tool_call_end|>)",
     " <|tool_call_begin|> functions.g:1 <|tool_call_argument_begin|> {} "
     "<|tool_call_end|><|tool_calls_section_end|>"},
    {"minimax", R"(<minimax:tool_call>
<invoke name="f">
<parameter name="s">00501</parameter>
<parameter name="n">7</parameter>
</invoke>)",
     "\n<invoke name=\"g\">\n</invoke>\n</minimax:tool_call>"},
    {"mistral", R"([TOOL_CALLS]f[CALL_ID]abcdefghi[ARGS]{"s": "00501", "n": 7})",
     "[TOOL_CALLS]g{}"},
    {"mistral_json",
     R"([TOOL_CALLS] [{"name": "f", "arguments": {"s": "00501", "n": 7}, "id": "abcdefghi"})",
     R"(, {"name": "g", "arguments": {}}])"},
    {"llama3_json",
     R"(<|python_tag|>{"type": "function", "name": "f", "parameters": {"s": "00501", "n": 7}})",
     R"(; {"name": "g", "parameters": {}})"},
    {"gemma4", R"(<|tool_call>call:f{s:<|"|>00501<|"|>,n:7}<tool_call|>)",
     "<|tool_call>call:g{}<tool_call|>"},
    {"seed_oss",
     "<seed:tool_call>\n<function=f>\n<parameter=s>00501</parameter>\n<parameter=n>7</parameter>\n"
     "</function>\n</seed:tool_call>",
     "\n<seed:tool_call>\n<function=g>\n</function>\n</seed:tool_call>"},
};

class Parser : public testing::Test {
 protected:
  void use(const std::string& format) {
    model = load_byte_model(
        {"[TOOL_CALLS]", "[ARGS]", "[CALL_ID]", "｜DSML｜", "<|tool_call_begin|>",
         "<|tool_call_end|>", "<|tool_calls_section_begin|>", "<|python_tag|>", "<pad>"},
        {.tool_format = format, .reasoning_format = "think"});
  }

  void declare(std::string_view schema) {
    JsonParser json;
    plan.tools["f"] = read_parameter_types(value_or_throw(json.parse(schema)));
  }

  Reply reply_of(const std::string& output, FinishReason reason = FinishReason::stop) const {
    return read_every_way(*model, plan, model->encode_raw(output, ""), reason);
  }
  std::string read(const std::string& output) const { return describe(reply_of(output)); }
  std::string read_cut(const std::string& output) const {
    return describe(reply_of(output, FinishReason::length));
  }

  // The JSON of one parameter in Qwen3-Coder's format.
  std::string typed(const std::string& schema, const std::string& value) {
    declare(R"({"$defs": {"Id": {"type": "string"}}, "properties": {"a": )" + schema + "}}");
    const std::string json =
        reply_of("<function=f><parameter=a>\n" + value + "\n</parameter></function>")
            .parts.at(0)
            .text;
    return json.substr(6, json.size() - 7);
  }

  void SetUp() override {
    use("hermes");
    declare(R"({"properties": {"s": {"type": "string"}, "n": {"type": "integer"}}})");
  }

  std::unique_ptr<Model> model;
  ReplyPlan plan{.opening = Opening::either, .reads_calls = true, .tools = {{"g", {}}}};
};

TEST_F(Parser, EveryFormatGivesItsCallsHoweverItIsCut) {
  for (const auto& [format, first, second] : samples) {
    use(format);
    for (const bool spelled : {false, true}) {
      plan.markers_may_be_spelled = spelled;
      const Reply reply =
          reply_of(fmt::format("<think>\nHm é.\n</think>\n\nI will.\n\n{}{}\n", first, second));
      EXPECT_EQ(describe(reply),
                R"(reasoning[Hm é.] content[I will.] f({"s": "00501", "n": 7}) g({}))")
          << format;
      EXPECT_EQ(reply.finish, Finish::tool_calls);
    }
  }
}

TEST_F(Parser, ACallToAToolThatIsNotAllowedStaysText) {
  for (const auto& [format, first, second] : samples) {
    use(format);
    plan.allowed = {"f"};
    const std::string with_first = read(std::string(first) + second);
    EXPECT_TRUE(with_first.starts_with(R"(f({"s": "00501", "n": 7}) content[)")) << with_first;
    plan.allowed = {"h"};
    const Reply reply = reply_of(std::string(first) + second);
    EXPECT_EQ(reply.finish, Finish::stop) << format;
    for (const ReplyPart& part : reply.parts) EXPECT_EQ(part.kind, PartKind::content) << format;
    EXPECT_TRUE(describe(reply).contains("00501")) << format;
  }
}

TEST_F(Parser, ACallThatTheLimitCutsNeverLooksComplete) {
  JsonParser json;
  for (const auto& [format, first, second] : samples) {
    use(format);
    const std::vector<TokenId> ids = model->encode_raw(first, "");
    for (auto cut = ids.begin(); *cut != '7'; ++cut) {
      if (*cut < 256 && (*cut & 0xc0) == 0x80) continue;
      const Reply reply = read_every_way(*model, plan, {ids.begin(), cut}, FinishReason::length);
      EXPECT_EQ(reply.finish, Finish::length);
      for (const ReplyPart& part : reply.parts) {
        if (part.kind != PartKind::call) continue;
        EXPECT_TRUE(part.cut_short && !json.parse(part.text)) << format << ": " << describe(reply);
      }
    }
  }
}

// Pieces of good output in any order, between words that must all come out again.
TEST_F(Parser, MalformedOutputIsReadAlikeHoweverItIsCutAndKeepsTheTextBeforeIt) {
  std::mt19937 random(1);
  for (const auto& [format, first, second] : samples) {
    use(format);
    const std::string good = fmt::format("<think>a</think>{}{}", first, second);
    const auto boundary = [&] {
      std::size_t at = random() % good.size();
      while ((good[at] & 0xc0) == 0x80) --at;
      return at;
    };
    for (int round = 0; round < 40; ++round) {
      std::string output = "Before ";
      for (int piece = 0; piece < 3; ++piece) {
        const auto [begin, end] = std::minmax({boundary(), boundary()});
        output += good.substr(begin, end - begin);
      }
      EXPECT_TRUE(
          describe(reply_of(output, FinishReason(round % 2))).starts_with("content[Before"));
    }
  }
}

TEST_F(Parser, ThePromptDecidesWhereTheOutputBegins) {
  const auto opening = [&](const std::string& prompt, bool continues = false) {
    return model->plan_reply({.continue_final_message = continues}, {prompt}).opening;
  };
  EXPECT_EQ(opening("assistant\n<think>\n"), Opening::reasoning);
  EXPECT_EQ(opening("assistant\n<think>\n\n</think>\n\n"), Opening::answer);
  EXPECT_EQ(opening("Use <think>.\nassistant\n"), Opening::either);
  EXPECT_EQ(opening("assistant\n<think>So far", true), Opening::reasoning);
  EXPECT_EQ(opening("assistant\nSo far", true), Opening::answer);
  EXPECT_EQ(model->plan_reply({}, {"<think>", {{0, 7}}}).opening, Opening::either);

  plan.opening = Opening::reasoning;
  EXPECT_EQ(read_cut("Maybe <tool_call>{\"name\": \"g\"} and</thi"),
            "reasoning[Maybe <tool_call>{\"name\": \"g\"} and</thi]");
  EXPECT_EQ(read("Yes.</think>    code\n"), "reasoning[Yes.] content[    code\n]");
  plan.opening = Opening::answer;
  EXPECT_EQ(read("<think>x</think>"), "content[<think>x</think>]");
  plan.opening = Opening::either;
  EXPECT_EQ(read("\n Hi <think>"), "content[\n Hi <think>]");
}

TEST_F(Parser, WhatIsNoCallStaysText) {
  for (const std::string text :
       {"Write <tool_call> and then JSON.",
        "<tool_call>\n{\"arguments\": {\"a\": 1}}\n</tool_call>",
        "<tool_call>{'name': 'f'}</tool_call>", "<tool_call>{\"name\": 7}", "a <tool_ca", " \n"}) {
    EXPECT_EQ(read(text), "content[" + text + "]");
  }
  use("glm");
  const std::string prose = "<tool_call> is a tag. " + std::string(300, 'x') + "é</tool_call>";
  EXPECT_EQ(read(prose), "content[" + prose + "]");
  plan.reads_calls = false;
  EXPECT_EQ(read("<tool_call>g</tool_call>"), "content[<tool_call>g</tool_call>]");
}

TEST_F(Parser, FlawedJsonCallsAreKept) {
  EXPECT_EQ(read(R"(<tool_call>{"arguments": {"a": 1}, "name": "f"}})"), R"(f({"a": 1}))");
  EXPECT_EQ(read(R"(<tool_call>{"name": "f", "arguments": "{\"a\": 1}"})"), R"(f({"a": 1}))");
  EXPECT_EQ(read(R"(<tool_call>{"name": "f", "a": 1, "b": [2]})"), R"(f({"a": 1, "b": [2]}))");
  EXPECT_EQ(read(R"(<tool_call>{"name": "f", "arguments": {"a": [1</tool_call> Done)"),
            R"(f({"a": [1) content[ Done])");
  EXPECT_EQ(read(R"(<tool_call>{"name": "unknown"}</tool_call>)"), "unknown({})");
  EXPECT_EQ(read(R"(<tool_call>{"name": "f", "arguments": null})"), "f({})");
  EXPECT_EQ(read(R"(<tool_call>{"name": "f", "id": 7, "type": "x"})"),
            R"(f({"id": 7, "type": "x"}))");
  EXPECT_EQ(read(R"(<tool_call>{"name": "f", arguments: {}}</tool_call>)"), "f(arguments: {}})");
}

TEST_F(Parser, FlawedTaggedCallsAreKept) {
  use("qwen3_coder");
  EXPECT_EQ(read("<tool_call><function=f><parameter=s>\nOslo\n</function>\n</"
                 "tool_call><tool_call><function=g></function>"),
            R"(f({"s": "Oslo"}) g({}))");
  EXPECT_EQ(read(R"(<tool_call><function=f> {"n": 7} </function></tool_call>)"), R"(f({"n": 7}))");
  EXPECT_EQ(read("<think>So\n<tool_call><function=g></function>"), "reasoning[So] g({})");
  EXPECT_EQ(read("Write <function=foo> to call."), "content[Write <function=foo> to call.]");
  EXPECT_EQ(typed(R"({"type": "string"})", "</function> b"), R"("</function> b")");
}

TEST_F(Parser, ACallThatEndsAnUnclosedThoughtCountsAndADraftDoesNot) {
  plan.opening = Opening::reasoning;
  for (const auto& [format, first, second] : samples) {
    SCOPED_TRACE(format);
    use(format);
    const std::string calls = std::string(first) + second;
    constexpr std::string_view kRead = R"(reasoning[Hm.] f({"s": "00501", "n": 7}) g({}))";
    EXPECT_EQ(read("Hm." + calls), kRead);
    EXPECT_EQ(read("Hm.\n" + calls + "\n</think>\n"), kRead);
    for (const Reply& reply :
         {reply_of("Hm." + calls + " No.</think>Blue."),
          reply_of("Like " + calls + "</think>Blue."),
          reply_of("Hm." + calls.substr(0, calls.find("00501")) + "</think>Blue.")}) {
      ASSERT_EQ(reply.parts.size(), 2U) << describe(reply);
      EXPECT_EQ(reply.parts[1].text, "Blue.");
    }
    EXPECT_EQ(reply_of("Hm." + calls, FinishReason::length).parts.size(), 1U);
  }
  use("glm");
  EXPECT_EQ(read("Hm.\n<tool_call>g</tool_call>\n</think>On it."),
            "reasoning[Hm.] content[On it.] g({})");
  EXPECT_EQ(read("Hm.\n<tool_call>g</tool_call></think><tool_call>f</tool_call>"),
            "reasoning[Hm.] f({})");
  EXPECT_EQ(read("I use <tool_call> now.<tool_call>g</tool_call>"),
            "reasoning[I use <tool_call> now.] g({})");
  EXPECT_EQ(read("Like <tool_call>name</tool_call>"),
            "reasoning[Like <tool_call>name</tool_call>]");
}

TEST_F(Parser, AQuotedCallIsText) {
  use("glm");
  for (const std::string text :
       {"Write `<tool_call>g</tool_call>`", "It is <tool_call>name</tool_call>.",
        "So:\n```xml\n<tool_call>g</tool_call>\n```"})
    EXPECT_EQ(read(text), "content[" + text + "]");
  EXPECT_EQ(read("Use ``` or `.\n<tool_call>g</tool_call>Ok"),
            "content[Use ``` or `.] g({}) content[Ok]");
  EXPECT_EQ(read("Run `ls`.<tool_call>g</tool_call>"), "content[Run `ls`.] g({})");
  EXPECT_EQ(read("```\nunclosed\n<tool_call>g</tool_call>"), "content[```\nunclosed] g({})");
}

TEST_F(Parser, AnUnclosedValueEndsWhereAnotherDeclaredParameterOpens) {
  use("qwen3_coder");
  EXPECT_EQ(read("<function=f>\n<parameter=s>\nteal\n<parameter=n>\n3\n</parameter>\n</function>"),
            R"(f({"s": "teal", "n": 3}))");
  EXPECT_EQ(read("<function=f>\n<parameter=s>\n<parameter=n>\n3\n</parameter>\n</function>"),
            R"(f({"s": "", "n": 3}))");
  EXPECT_EQ(read("<tool_call><function=f><parameter=s>\nteal\n</"
                 "tool_call>\n<tool_call><function=g></function></tool_call>"),
            R"(f({"s": "teal"}) g({}))");
  // Not within a line, not an undeclared one, and not one that the call has already.
  EXPECT_EQ(read("<function=f><parameter=s>\na "
                 "<parameter=n>\n<parameter=z>\n<parameter=s>\n</parameter></function>"),
            R"(f({"s": "a <parameter=n>\n<parameter=z>\n<parameter=s>"}))");
  use("glm");
  EXPECT_EQ(read("<tool_call>f<arg_key>s</arg_key><arg_value>teal<arg_key>n</arg_key><arg_value>3</"
                 "arg_value></tool_call>"),
            R"(f({"s": "teal", "n": 3}))");
}

TEST_F(Parser, SlipsInNamesAndTagsAreRead) {
  use("glm");
  EXPECT_EQ(read("<tool_call>functions.f<arg_key>s<arg_value>a</arg_value><arg_key>n</arg_key>3</"
                 "arg_value></tool_call>"),
            R"(f({"s": "a", "n": 3}))");
  use("qwen3_coder");
  EXPECT_EQ(read("<tool_call><function=\"f\"><parameter='n'>3</parameter></function></tool_call>"),
            R"(f({"n": 3}))");
  use("hermes");
  EXPECT_EQ(
      read(R"(<tool_call>[{"name": "g", "arguments": {}}, {"name": "default_api:g"}]</tool_call>)"),
      "g({}) g({})");
  use("gemma4");
  EXPECT_EQ(
      read(R"(<|tool_call>call:f{ s: "a\"}", x:[1, None,{<|"|>k<|"|>:http://a},],}<tool_call|>)"),
      R"(f({"s": "a\"}", "x": [1, null, {"k": "http://a"}]}))");
  EXPECT_EQ(read("<|tool_call>call:f{x:[1<tool_call|>"), R"(f({"x": [1]}))");
  plan.opening = Opening::reasoning;
  EXPECT_EQ(read("<think>\nHm.</think>\n</think>\nBlue."), "reasoning[Hm.] content[Blue.]");
}

TEST_F(Parser, AValueMayBeWrittenAsInPython) {
  use("qwen3_coder");
  const std::string words(70, 'a');
  EXPECT_EQ(typed(R"({"type": "object"})", R"({'a': [True, None], "it's": 'x\'"\x01'})"),
            R"({"a": [true, null], "it's": "x'\"\u0001"})");
  EXPECT_EQ(typed(R"({"type": "array"})", "['" + words + "', False]"),
            "[\"" + words + "\", false]");
  EXPECT_EQ(typed(R"({"type": "string"})", "['a']"), R"("['a']")");
}

TEST_F(Parser, AStopStringCountsOnlyInTheAnswer) {
  use("hermes");
  const auto read_until = [&](const std::string& stop, const std::string& output) {
    const TextOptions options{.stop_strings = {stop}};
    const generation::Sampling sampling;
    Reply reply;
    ReplyReader reader(*model, plan, options, sampling, reply);
    reader.push(model->encode_raw(output, ""));
    reader.finish(FinishReason::stop);
    return describe(reply) + (reply.stop_string.empty() ? "" : " stopped");
  };
  plan.opening = Opening::reasoning;
  EXPECT_EQ(read_until(" or ", "Sky or sea?\n</think>\n\nBlue. or red."),
            "reasoning[Sky or sea?] content[Blue.] stopped");
  EXPECT_EQ(read_until("\n", "A\nB\n</think>\n\nBlue.\nRed."),
            "reasoning[A\nB] content[Blue.] stopped");
  EXPECT_EQ(read_until("B", "A</think>Blue."), "reasoning[A] stopped");
  plan.opening = Opening::either;
  EXPECT_EQ(read_until("<", "<think>a<b</think>c<d"), "reasoning[a<b] content[c] stopped");
  EXPECT_EQ(read_until("th", "<thing>"), "content[<] stopped");
  EXPECT_EQ(read_until("th", "<thi"), "content[<] stopped");
  EXPECT_EQ(read_until("thx", "<th"), "content[<th]");
}

TEST_F(Parser, ASchemaMayNameItsParametersIndirectly) {
  use("qwen3_coder");
  for (const char* schema :
       {R"({"$ref": "#/$defs/A", "$defs": {"A": {"properties": {"a": {"type": "string"}}}}})",
        R"({"allOf": [{"properties": {"a": {"type": "string"}}}]})",
        R"({"additionalProperties": {"type": "string"}})"}) {
    declare(schema);
    EXPECT_EQ(read("<function=f><parameter=a>7</parameter></function>"), R"(f({"a": "7"}))")
        << schema;
  }
}

TEST_F(Parser, AMarkerInsideAValueIsPartOfIt) {
  EXPECT_EQ(
      read(R"(<tool_call>{"name": "f", "arguments": {"s": "\"}</tool_call>\\"}}</tool_call>)"),
      R"(f({"s": "\"}</tool_call>\\"}))");
  use("qwen3_coder");
  EXPECT_EQ(typed(R"({"type": "string"})", "\n<a></parameter>\n</a>\n"),
            R"("\n<a></parameter>\n</a>\n")");
}

TEST_F(Parser, OnlyARealSpecialTokenIsAMarkerUnlessAGrammarForcesTheCall) {
  use("mistral");
  const std::string spelled = "[TOOL_CALLS]g[ARGS]{}";
  const std::vector<TokenId> bytes(spelled.begin(), spelled.end());
  EXPECT_EQ(describe(read_every_way(*model, plan, bytes)), "content[" + spelled + "]");
  EXPECT_EQ(read("a[ARGS]b<pad>[TOOL_CALLS] No call."), "content[ab No call.]");
  plan.markers_may_be_spelled = true;
  EXPECT_EQ(describe(read_every_way(*model, plan, bytes)), "g({})");
}

TEST_F(Parser, LlamasAnswerInJsonIsNotACall) {
  use("llama3_json");
  EXPECT_EQ(read(R"( {"name": "g", "parameters": {}})"), "g({})");
  for (const std::string text :
       {R"({"name": "Bob", "age": 7})", R"({"answer": {"name": "g"}})", R"(See {"name": "g"})"}) {
    EXPECT_EQ(read(text), "content[" + text + "]");
  }
  EXPECT_EQ(read_cut(R"({"name": "Bo)"), R"(content[{"name": "Bo])");
}

TEST_F(Parser, TheSchemaDecidesAValuesType) {
  use("qwen3_coder");
  for (const std::string text : {"00501", "true", "7", "null", ""}) {
    EXPECT_EQ(typed(R"({"type": "string"})", text), '"' + text + '"');
    EXPECT_EQ(typed(R"({"$ref": "#/$defs/Id"})", text), '"' + text + '"');
  }
  EXPECT_EQ(typed(R"({"type": "string"})", R"({"a":1})"), R"("{\"a\":1}")");
  EXPECT_EQ(typed(R"({"enum": ["1", "2"]})", "1"), R"("1")");
  EXPECT_EQ(typed(R"({"type": "integer"})", " 7"), "7");
  EXPECT_EQ(typed(R"({"type": "integer"})", "seven"), R"("seven")");
  EXPECT_EQ(typed(R"({"type": "boolean"})", "True"), "true");
  const char* optional = R"({"anyOf": [{"type": "string"}, {"type": "null"}]})";
  EXPECT_EQ(typed(optional, "null"), "null");
  EXPECT_EQ(typed(optional, "7"), R"("7")");
  const std::string list = "[\"" + std::string(100, 'x') + "\"]";
  EXPECT_EQ(typed(R"({"type": "array"})", list), list);
  EXPECT_EQ(typed("{}", list), list);
  EXPECT_EQ(typed("{}", "[" + std::string(100, 'x')), "\"[" + std::string(100, 'x') + '"');
  EXPECT_EQ(typed(optional, list).front(), '"');
}

TEST_F(Parser, ALongArgumentFlowsWithLittleHeldBack) {
  declare(R"({"properties": {"s": {"type": ["string", "null"]}}})");
  for (const auto& [format, first, second] : samples) {
    use(format);
    const std::string_view call = first;
    const std::string start =
        std::string(call.substr(0, call.find("00501"))) + std::string(20'000, 'x');
    const TextOptions options;
    const generation::Sampling sampling;
    Reply reply;
    ReplyReader(*model, plan, options, sampling, reply).push(model->encode_raw(start, ""));
    ASSERT_EQ(reply.parts.size(), 1) << format;
    EXPECT_EQ(reply.parts[0].name, "f");
    EXPECT_EQ(reply.parts[0].text, R"({"s": ")" + std::string(20'000, 'x'));
  }
}

TEST_F(Parser, IdsHaveTheShapeThatTheTemplateNeeds) {
  const auto id = [&](const char* output) { return reply_of(output).parts.back().call_id; };
  EXPECT_NE(id(samples[0].first), id(samples[0].first));
  use("mistral");
  EXPECT_EQ(id("[TOOL_CALLS]g{}").size(), 9);
  use("kimi_k2");
  EXPECT_EQ(id("<think>So<|tool_calls_section_begin|><|tool_call_begin|>functions.g:3{}"),
            "functions.g:3");
}

TEST_F(Parser, AReplyThatMayHaveOneCallEndsWithIt) {
  plan.ends_after_a_call = true;
  const std::string output = std::string(samples[0].first) + samples[0].second;
  const Reply reply = reply_of(output);
  EXPECT_EQ(describe(reply), R"(f({"s": "00501", "n": 7}))");
  EXPECT_EQ(reply.tokens, output.find("}}") + 2);
}

TEST_F(Parser, WhatAStopStringHeldBackGoesThroughItAtTheEnd) {
  const TextOptions options{.stop_strings = {"END!"}};
  const generation::Sampling sampling;
  const auto until = [&](const std::string& output) {
    Reply reply;
    ReplyReader reader(*model, plan, options, sampling, reply);
    reader.push(model->encode_raw(output, ""));
    reader.finish(FinishReason::length);
    return std::pair(describe(reply), *reply.finish);
  };
  EXPECT_EQ(until("<think>The END"), std::pair(std::string("reasoning[The END]"), Finish::length));
  EXPECT_EQ(until(R"(<tool_call>{"name": "f", "arguments": {"s": "END! more)"),
            std::pair(std::string(R"(f({"s": ")"), Finish::stop));
}

}  // namespace
}  // namespace baton::chat
