#include "reply/parameter_types.h"

#include <gtest/gtest.h>

#include "baton/base/budget.h"

namespace baton::chat {
namespace {

ParameterTypes types_in(const std::string& schema) {
  JsonParser parser;
  return read_parameter_types(value_or_throw(parser.parse(schema)));
}

TEST(ParameterTypes, DefinitionsThatReferToEachOtherHaveEachOthersTypes) {
  const ParameterTypes types = types_in(R"({
    "properties": {"a": {"$ref": "#/$defs/A"}, "b": {"$ref": "#/$defs/B", "nullable": true},
                   "c": {"$ref": "#/$defs/C", "nullable": true}},
    "$defs": {"A": {"anyOf": [{"$ref": "#/$defs/B"}, {"type": "string"}]},
              "B": {"anyOf": [{"$ref": "#/$defs/A"}, {"enum": [1]}]},
              "C": {"$ref": "#/$defs/C"}}})");
  const JsonTypes both = kStringType | bit_of(Json::Type::real);
  EXPECT_EQ(types,
            (ParameterTypes{{"a", both}, {"b", both | bit_of(Json::Type::null)}, {"c", kAnyType}}));
}

TEST(ParameterTypes, ALongChainOfReferencesAndALargeEnumTakeLinearSteps) {
  constexpr int kCount = 20'000;
  std::string properties;
  std::string definitions;
  std::string values;
  for (int i = 0; i < kCount; ++i) {
    properties += fmt::format(R"("p{}":{{"$ref":"#/$defs/0"}},)", i);
    definitions += fmt::format(R"("{}":{{"$ref":"#/$defs/{}"}},)", i, i + 1);
    values += "1,";
  }
  const std::string schema =
      fmt::format(R"({{"properties":{{{}"last":{{}}}},"$defs":{{{}"{}":{{"enum":[{}1]}}}}}})",
                  properties, definitions, kCount, values);
  const Budget budget(schema.size(), nullptr, std::int64_t{40} * kCount);
  EXPECT_EQ(types_in(schema).at("p7"), bit_of(Json::Type::real));
}

}  // namespace
}  // namespace baton::chat
