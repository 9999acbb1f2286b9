#include "baton/engines/images.h"

#include <gtest/gtest.h>

namespace baton::engines {
namespace {

// A prompt is written as text. A capital letter is an image of the one shape, or its routing id.
std::vector<TokenId> to_ids(std::string_view text) {
  return {text.begin(), text.end()};
}

ImagePrompt prompt_of(std::string_view text) {
  ImagePrompt prompt{to_ids(text)};
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] >= 'A' && text[at] <= 'Z') prompt.images.push_back({at, 1, text[at]});
  }
  return prompt;
}

std::string expand(const ImageExpansions& known, std::string_view text) {
  const std::vector<TokenId> ids = known.expand(prompt_of(text)).ids;
  return {ids.begin(), ids.end()};
}

TEST(ImageExpansions, ANewShapeCountsAsOneTokenUntilItIsSeen) {
  ImageExpansions known;
  EXPECT_EQ(known.expand(prompt_of("a<A>b")).unknown, std::vector<std::size_t>{0});
  known.learn(prompt_of("a<A>b"), {to_ids("a<....>b"), {{2, 6}}});
  EXPECT_EQ(expand(known, "<B>text<C>"), "<B...>text<C...>");
  known.forget(prompt_of("A"));
  EXPECT_EQ(expand(known, "<B>"), "<B>");
}

TEST(ImageExpansions, WithNoSpansEveryPartOfAnImageIsMarked) {
  ImageExpansions known;
  known.learn(prompt_of("ask Aand Bend"), {to_ids("ask [..|..]and [..|..]end")});
  EXPECT_EQ(expand(known, "xCy"), "x[CC|CC]y");
}

// As Gemma's images do, with '1' for a line break and '2' for two.
TEST(ImageExpansions, AnImageMayMergeWithWhatIsBesideIt) {
  ImageExpansions known;
  known.learn(prompt_of("user1Atext Bmore"), {to_ids("user3..2text 2..2more"), {{4, 8}, {13, 17}}});
  known.learn(prompt_of("see ABthere"), {to_ids("see 2..4..2there"), {{4, 8}, {7, 11}}});
  EXPECT_EQ(expand(known, "1Cx Dx"), "C..2x D..2x");
  EXPECT_EQ(expand(known, "xCDx"), "xC..D..2x");
}

TEST(ImageExpansions, AnotherPromptTeachesNothing) {
  ImageExpansions known;
  known.learn(prompt_of("first<A>last"), {to_ids("other<...>last"), {{6, 9}}});
  known.learn(prompt_of("first<A>last"), {to_ids("first<...>else"), {{6, 9}}});
  known.learn(prompt_of("first<A>last"), {to_ids("first<...>last"), {{6, 99}}});
  EXPECT_EQ(known.expand(prompt_of("<A>")).unknown, std::vector<std::size_t>{0});
}

TEST(ImageLabel, DependsOnTheSaltAndItsRoutingIdDoesNot) {
  const generation::Digest picture = generation::sha256("picture");
  EXPECT_NE(image_label(picture, "a"), image_label(picture, "b"));
  EXPECT_EQ(routing_id_of(image_label(picture, "a")), routing_id_of(image_label(picture, "b")));
  EXPECT_NE(routing_id_of(image_label(picture, "")),
            routing_id_of(image_label(generation::sha256("another"), "")));
  EXPECT_LT(routing_id_of(image_label(picture, "")), 0);
}

}  // namespace
}  // namespace baton::engines
