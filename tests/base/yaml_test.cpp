#include "baton/base/yaml.h"

#include <gtest/gtest.h>

namespace baton {
namespace {

using namespace std::chrono_literals;

Yaml value_of(const std::string& text) {
  return Yaml::parse("key: " + text, "f.yaml").require("key");
}

template <class Work>
std::string error_of(Work work) {
  const auto result = catching(work);
  return result ? "no error" : result.error().message;
}

TEST(Yaml, ReadsQuantitiesWithUnits) {
  EXPECT_EQ(value_of("1.5s").duration(), 1500ms);
  EXPECT_EQ(value_of("5 m").duration(), 5min);
  EXPECT_EQ(value_of("64MiB").byte_size(1), 64U << 20);
  EXPECT_EQ(value_of("4096").byte_size(1), 4096U);
}

TEST(Yaml, ADurationNeedsItsUnit) {
  EXPECT_EQ(error_of([] { value_of("30").duration(); }),
            "f.yaml:1: key: expected a duration such as 500ms, 30s or 5m, up to 24h, found '30'");
}

TEST(Yaml, AnEmptyValueIsReportedOnItsOwnLine) {
  const Yaml root = Yaml::parse("a: 1\nb:\n\nc: 2\n", "f.yaml");
  EXPECT_EQ(error_of([&] { root.require("b").string(); }),
            "f.yaml:2: b: expected text, found nothing");
}

TEST(Yaml, NothingInTheFileIsSilentlyIgnored) {
  EXPECT_EQ(error_of([] { Yaml::parse("a: 1\na: 2\n", "f.yaml").allow_keys({"a"}); }),
            "f.yaml:2: the key 'a' is given twice");
  EXPECT_EQ(error_of([] { Yaml::parse("a: 1\n---\na: 2\n", "f.yaml"); }),
            "f.yaml:3: a second YAML document starts here, and only one is allowed");
}

TEST(Yaml, ACommaOutsideBracketsIsAnError) {
  EXPECT_EQ(error_of([] { Yaml::parse("{a: 1},\n", "f.yaml"); }),
            "f.yaml:1: invalid YAML: a comma or a bracket is out of place, at '{a: 1},'");
}

TEST(Yaml, ASyntaxErrorQuotesItsLine) {
  EXPECT_EQ(error_of([] { Yaml::parse("a:\n\tb: 1\n", "f.yaml"); }),
            "f.yaml:2: invalid YAML: illegal map value, at '\tb: 1'");
}

TEST(Yaml, ReadsAFileSavedOnWindows) {
  const Yaml root = Yaml::parse("\xef\xbb\xbfname: x\r\ncount: 3\r\n", "f.yaml");
  EXPECT_EQ(root.require("name").string(), "x");
  EXPECT_EQ(root.require("count").integer(0, 9), 3);
}

}  // namespace
}  // namespace baton
