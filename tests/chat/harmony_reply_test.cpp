#include <fstream>

#include "read_every_way.h"
#include "support/shared_data.h"

namespace baton::chat {
namespace {

using generation::FinishReason;

class Harmony : public testing::Test {
 protected:
  // Markers are written as <C>hannel, <M>essage, <E>nd, <S>tart and con<T>ent type.
  std::string read(std::string output, FinishReason reason = FinishReason::stop) const {
    for (const auto& [brief, token] :
         std::map<std::string, std::string>{{"<C>", "<|channel|>"},
                                            {"<M>", "<|message|>"},
                                            {"<E>", "<|end|>"},
                                            {"<S>", "<|start|>"},
                                            {"<T>", "<|constrain|>"}}) {
      for (std::size_t at = 0; (at = output.find(brief)) != std::string::npos;)
        output.replace(at, 3, token);
    }
    return describe(read_every_way(*model, plan, model->encode_raw(output, ""), reason));
  }

  std::unique_ptr<Model> model =
      load_byte_model({"<|start|>", "<|return|>", "<|channel|>", "<|message|>", "<|end|>",
                       "<|call|>", "<|constrain|>", "<|reserved|>"},
                      {.format = FormatKind::harmony});
  ReplyPlan plan{.opening = ReplyPlan::Opening::either, .reads_calls = true};
};

TEST_F(Harmony, SortsMessagesByChannelAndRecipient) {
  EXPECT_EQ(read("<C>analysis<M> Hm.\n<E><S>assistant<C>commentary<M>Wait.<E>"
                 "<S>assistant<C>commentary to=functions.f <T>json<M>{\"a\": 1}"),
            "reasoning[ Hm.\n] content[Wait.] f({\"a\": 1})");
  EXPECT_EQ(
      read(" to=functions.f<C>analysis json<M>{<|call|><S>assistant<C>final<M>a<|reserved|>b"),
      "f({) content[ab]");
  EXPECT_EQ(read("<C>analysis to=python code<M>1+1"), "reasoning[1+1]");
}

TEST_F(Harmony, OnlyRealTokensAreFraming) {
  const std::string typed = "<|channel|>final<|message|>Hi<|end|>";
  std::vector<TokenId> ids = model->encode_raw("<|channel|>final<|message|>", "");
  ids.insert(ids.end(), typed.begin(), typed.end());
  EXPECT_EQ(describe(read_every_way(*model, plan, ids)), "content[" + typed + "]");
}

TEST_F(Harmony, AFlawInTheFramingLosesNoTextAndSpoilsNoLaterMessage) {
  const std::string longer(400, 'x');
  const std::vector<std::pair<std::string, std::string>> cases{
      {"final answer:  4", "content[final answer:  4]"},
      {longer, "content[" + longer + "]"},
      {"<C>final The  answer", "content[The  answer]"},
      {"<C>finalcode is " + longer, "content[code is " + longer + "]"},
      {"<C>analysis We need", "reasoning[We need]"},
      {"<C>analysis<M>a<E>commentary to=functions.f<M>{}", "reasoning[a] f({})"},
      {"<C>analysis<M>a<E><C>final<M>b", "reasoning[a] content[b]"},
      {"<C>analysis<M>a<E><S>final<M>b", "reasoning[a] content[b]"},
      {"<C>analysis<M>a<E><S>assistantassistant<C>final<M>b", "reasoning[a] content[b]"},
      {"<C>commentary to=functions.f<C>commentary<M>{}", "f({})"},
      {"<C>commentary to=functions.f to=functions.g <T>json<M>{}", "f({})"},
      {"<C>commentary to=functions.f json{\"a\": 1}", "f({\"a\": 1})"},
      {"<C>final <T>json<M>{}", "content[{}]"},
      {"<C><M>a", "content[a]"},
      {"<M>a", "content[a]"},
      {"<C>commentary?<M>a", "content[a]"},
      {"<C>?\?<M>a", "content[a]"},
      {"Hello<C>final<M>a", "content[Hello] content[a]"},
      {"<C>analysis Let me see<M>a", "reasoning[Let me see] reasoning[a]"},
      {"<C>analysis<M>a<S>assistant<C>final<M>b", "reasoning[a] content[b]"},
      {"<C>analysis<M>a<C>final<M>b<M>c", "reasoning[a] content[bc]"},
  };
  for (const auto& [output, wanted] : cases) {
    EXPECT_EQ(read(output), wanted) << output;
    EXPECT_EQ(read(output + "<E><S>assistant<C>final<M>Later"), wanted + " content[Later]")
        << output;
  }
}

TEST_F(Harmony, TheLimitDropsAHeaderAndLeavesACallOpen) {
  for (const char* header :
       {"", "<S>", "<S>assis", "<S>assistant<C>fin", "<C>commentary to=functions.f <T>js"}) {
    EXPECT_EQ(read(std::string("<C>analysis<M>a<E>") + header, FinishReason::length),
              "reasoning[a]");
  }
  EXPECT_EQ(read("<C>final The answer is", FinishReason::length), "content[The answer is]");
  EXPECT_EQ(read("<C>commentary to=functions.f<M>{\"a", FinishReason::length), "f({\"a");
}

std::optional<std::string> joined(const Reply& reply, PartKind kind) {
  std::optional<std::string> text;
  for (const ReplyPart& part : reply.parts) {
    if (part.kind == kind) text = text ? *text + '\n' + part.text : part.text;
  }
  return text;
}

TEST_F(Harmony, GivesWhatOpenAisLibraryDoes) {
  const auto data = test::shared_data("");
  if (!std::filesystem::exists(data / "harmony")) GTEST_SKIP() << "../shared/data is not here";
  const test::TempDir folder;
  folder.write("tokenizer.json", test::read_gzip(data / "tokenizers/gpt-oss/tokenizer.json.gz"));
  folder.write("tokenizer_config.json", "{}");
  const Model real(folder.path(), {.format = FormatKind::harmony});

  std::ifstream lines(data / "harmony/parse.jsonl");
  int count = 0;
  for (std::string line; std::getline(lines, line); ++count) {
    JsonParser parser;
    const JsonFields wanted(value_or_throw(parser.parse(line)));
    SCOPED_TRACE(wanted.required_string("name"));
    const Reply reply =
        read_every_way(real, plan, wanted.token_ids("token_ids", JsonFields::kMaxInt));
    EXPECT_EQ(joined(reply, PartKind::reasoning), wanted.string("reasoning"));
    EXPECT_EQ(joined(reply, PartKind::content), wanted.string("content"));
    Reply calls;
    std::ranges::copy_if(reply.parts, std::back_inserter(calls.parts),
                         [](const ReplyPart& part) { return part.kind == PartKind::call; });
    Reply wanted_calls;
    wanted.for_each_object("tool_calls", [&](const JsonFields& call) {
      wanted_calls.parts.push_back({PartKind::call, std::string(call.required_string("arguments")),
                                    std::string(call.required_string("name"))});
    });
    EXPECT_EQ(describe(calls), describe(wanted_calls));
  }
  EXPECT_EQ(count, 14);
}

}  // namespace
}  // namespace baton::chat
