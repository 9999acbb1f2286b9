#include "baton/base/digest.h"

#include <set>
#include <string>

#include <gtest/gtest.h>

namespace baton {
namespace {

KeyedDigest digest_of(std::initializer_list<std::string_view> texts) {
  Digester digester;
  for (const std::string_view text : texts) digester.add(text);
  return digester.finish();
}

TEST(Digest, DependsOnEveryByteAndOnWhereEachTextEnds) {
  const std::string text(9000, 'a');
  std::set<KeyedDigest> digests{digest_of({}), digest_of({""})};
  for (std::size_t at = 0; at < text.size(); at += 10) {
    digests.insert(digest_of({std::string(text).replace(at, 1, "b")}));
    digests.insert(digest_of({text.substr(0, at), text.substr(at)}));
  }
  EXPECT_EQ(digests.size(), 2 + 2 * text.size() / 10);
}

TEST(Digest, NoChangeToOneTextCancelsAChangeToAnotherInADigestOfTheirDigests) {
  constexpr std::size_t kSize = 72;
  const auto changed_at = [](std::size_t at) {
    return digest_of({std::string(kSize, 'a').replace(at, 1, "b")});
  };
  std::set<KeyedDigest> digests;
  Digester digester;
  for (std::size_t first = 0; first < kSize; ++first) {
    for (std::size_t second = 0; second < kSize; ++second) {
      digester.add(changed_at(first));
      digester.add(changed_at(second));
      digests.insert(digester.finish());
    }
  }
  EXPECT_EQ(digests.size(), kSize * kSize);
}

TEST(Digest, DoesNotDependOnWhatTheDigesterDidBefore) {
  const std::string text(5000, 'a');
  Digester digester;
  digester.add("before");
  digester.finish();
  digester.add(text);
  EXPECT_EQ(digester.finish(), digest_of({text}));
}

}  // namespace
}  // namespace baton
