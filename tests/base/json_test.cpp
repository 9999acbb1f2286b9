#include "baton/base/json.h"

#include <gtest/gtest.h>

#include "baton/base/json_fields.h"
#include "baton/base/json_writer.h"

namespace baton {
namespace {

TEST(Json, KeepsKeyOrderAndTellsIntegersFromReals) {
  JsonParser parser;
  const auto members = parser.parse(R"({"z": 20, "a": 20.0})")->members();
  ASSERT_EQ(members.size(), 2U);
  EXPECT_EQ(members[0].first, "z");
  EXPECT_EQ(members[0].second.type(), Json::Type::integer);
  EXPECT_EQ(members[1].second.type(), Json::Type::real);
}

TEST(Json, LookupsThroughMissingValuesGiveNothing) {
  JsonParser parser;
  const Json root = *parser.parse(R"({"a": [1]})");
  EXPECT_FALSE(root["b"]["c"].is_set());
  EXPECT_EQ(root["a"].string(), std::nullopt);
  EXPECT_TRUE(root["b"].items().empty());
}

TEST(Json, HalfASurrogatePairBecomesTheReplacementCharacter) {
  JsonParser parser;
  EXPECT_EQ(parser.parse(R"("\ud83d \ud83d\ude42 \\ud83d \ude42")")->string(),
            "\ufffd 🙂 \\ud83d \ufffd");
  EXPECT_EQ(parser.parse(R"("\ude42")")->string(), "\ufffd");
}

TEST(Json, RefusesDeepNestingByName) {
  JsonParser parser;
  const auto result = parser.parse(std::string(200, '[') + std::string(200, ']'));
  EXPECT_EQ(result.error().message, "invalid JSON: nested deeper than 128 levels");
}

TEST(JsonWriter, PlacesCommasAndEscapes) {
  std::string out;
  const std::vector<TokenId> ids{1, 2147483647, -2147483647};
  JsonWriter json(out);
  json.begin_object().field("text", "a\"\\\n\x01é\xff").field("ids", ids).field("yes", true);
  json.field_if_set("absent", std::optional<int>()).field("none", std::optional<int>());
  json.key("list").begin_array().value(0.5).begin_object().end_object().end_array().end_object();
  EXPECT_EQ(out, R"({"text":"a\"\\\n\u0001é�","ids":[1,2147483647,-2147483647],"yes":true,)"
                 R"("none":null,"list":[0.5,{}]})");
}

TEST(JsonFields, NamesTheFieldAtFault) {
  JsonParser parser;
  const JsonFields fields(*parser.parse(R"({"o": {"n": "7"}, "ids": [1, 9], "whole": 64.0})"));
  const Error error = catching([&] { fields.object("o")->integer("n", 1, 5); }).error();
  EXPECT_EQ(error.message, "'o.n' must be an integer from 1 to 5");
  EXPECT_EQ(error.param, "o.n");
  EXPECT_FALSE(catching([&] { fields.token_ids("ids", 9); }));
  EXPECT_EQ(fields.token_ids("ids", 10), (std::vector<TokenId>{1, 9}));
  EXPECT_EQ(fields.integer("whole", 0), 64);
}

}  // namespace
}  // namespace baton
