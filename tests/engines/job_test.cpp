#include <set>

#include <gtest/gtest.h>

#include "baton/engines/passthrough.h"

#include "wire.h"

namespace baton::engines {
namespace {

TEST(EngineSalt, KeepsEveryScopeApartInAFormThatAllEnginesTake) {
  EXPECT_EQ(engine_salt("tenant-a", ""), "tenant-a");
  EXPECT_EQ(engine_salt("", ""), "");
  const std::vector<std::pair<std::string, std::string>> scopes{
      {"a/b", ""}, {"a@b", ""}, {std::string(129, 'x'), ""}, {"", "ab"},
      {"b", "a"},  {"ab", ""},  {engine_salt("", "ab"), ""}, {std::string("a\0b", 3), ""}};
  std::set<std::string> seen;
  for (const auto& [salt, adapter] : scopes) {
    const std::string sent = engine_salt(salt, adapter);
    EXPECT_TRUE(seen.insert(sent).second);
    EXPECT_LE(sent.size(), 128U);
    EXPECT_EQ(sent.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-"), std::string::npos);
  }
}

TEST(Passthrough, AnEngineSeesOnlyTheValueThatWeChecked) {
  JsonParser parser;
  const JsonFields body(*parser.parse(R"({"n":1,"n":9,"z":{"b":1.5,"a":"\""},"user":null,
      "\u0072id":"x","tools":[],"tool_choice":"auto"})"));
  EXPECT_EQ(write_client_fields(body, [](std::string_view, Json value) { return value.text(); }),
            R"("n":1,"z":{"b":1.5,"a":"\""},)");
}

TEST(Passthrough, ANeutralValueAsksForNothing) {
  JsonParser parser;
  const JsonFields body(*parser.parse(R"({"n":1,"echo":false,"tools":[],"tool_choice":"auto",
      "suffix":"","add_generation_prompt":true,"add_special_tokens":false,"best_of":null})"));
  EXPECT_TRUE(find_special_fields(body, true).names.empty());
  const JsonFields zero(*parser.parse(R"({"prompt_logprobs":0})"));
  EXPECT_EQ(find_special_fields(zero, true).beyond_tokens_mode, "prompt_logprobs");
}

}  // namespace
}  // namespace baton::engines
