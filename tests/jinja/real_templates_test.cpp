#include <map>

#include <gtest/gtest.h>

#include "baton/base/file.h"

#include "render.h"
#include "support/shared_data.h"

namespace baton::jinja::test {
namespace {

// A case has the text that `transformers` gave, or the class and message of its exception.
void check_case(const Template& parsed, Json expected) {
  const auto result = parsed.render(variables_from(expected["context"], Origin::user),
                                    parse_time(std::string(*expected["now"].string())));
  if (const auto text = expected["text"].string()) {
    EXPECT_EQ(outcome(result), *text);
    return;
  }
  ASSERT_FALSE(result) << "expected " << *expected["error"].string();
  constexpr std::string_view kRaised = "TemplateError: ";
  if (const std::string_view error = *expected["error"].string(); error.starts_with(kRaised)) {
    EXPECT_EQ(result.error().message, error.substr(kRaised.size()));
  }
}

TEST(RealTemplates, RenderAsInTransformers) {
  const std::filesystem::path folder = baton::test::shared_data("templates");
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << "no reference data in " << folder;

  const auto lines = baton::test::read_gzip_lines(folder / "cases.jsonl.gz");
  ASSERT_FALSE(lines.empty());
  JsonParser parser;
  std::map<std::string, Template> templates;
  for (const std::string& line : lines) {
    const Json expected = value_or_throw(parser.parse(line));
    const std::string file(*expected["template"].string());
    SCOPED_TRACE(fmt::format("{}, {}", file, *expected["name"].string()));
    if (!templates.contains(file)) {
      const auto parsed = Template::parse(value_or_throw(read_file(folder / file)));
      ASSERT_TRUE(parsed) << parsed.error().message;
      templates.emplace(file, *parsed);
    }
    check_case(templates.at(file), expected);
  }
}

}  // namespace
}  // namespace baton::jinja::test
