#include "baton/base/json.h"

#include <gtest/gtest.h>

#include "baton/base/json_fields.h"
#include "baton/base/json_writer.h"

#include "support/temp_dir.h"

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

TEST(Json, AnIntegerPast64BitsIsAReal) {
  JsonParser parser;
  const auto items = parser
                         .parse(R"([1000000000000000019884624838656, -9223372036854775809,
      18446744073709551615, "\" 1000000000000000019884624838656"])")
                         ->items();
  EXPECT_EQ(items.at(0).number(), 1e30);
  EXPECT_EQ(items.at(1).number(), -0x1p63);
  EXPECT_EQ(items.at(2).unsigned_integer(), ~0ULL);
  EXPECT_EQ(items.at(3).string(), "\" 1000000000000000019884624838656");
}

TEST(Json, PythonsInfinityIsTakenInAFileButNotInARequest) {
  const test::TempDir folder;
  const std::string text = R"({"limit": [0.0, Infinity], "name": "NaN"})";
  JsonParser parser;
  EXPECT_FALSE(parser.parse(text));
  EXPECT_EQ((*parser.parse_file(folder.write("config.json", text)))["name"].string(), "NaN");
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

TEST(JsonWriter, WritesIdsOfEveryLength) {
  std::vector<TokenId> ids;
  std::string wanted;
  for (TokenId id = 0; id < 1'100'000; id += 1 + id / 5000) {
    ids.push_back(id);
    wanted += "," + std::to_string(id);
  }
  std::string out;
  JsonWriter(out).value(ids);
  EXPECT_TRUE(out == "[" + wanted.substr(1) + "]");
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
