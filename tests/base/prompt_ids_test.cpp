#include "baton/base/prompt_ids.h"

#include <fmt/ranges.h>
#include <gtest/gtest.h>

namespace baton {
namespace {

std::string json_of(const PromptIds& ids) {
  return fmt::format("{}", fmt::join(ids.json(), ""));
}

TEST(PromptIds, ItsSegmentsAreOneJsonListWhicheverComesLast) {
  PromptIds ids;
  EXPECT_EQ(json_of(ids), "[]");
  ids.append(std::vector<TokenId>{0, 151643});
  const PromptIds first_turn = ids;
  ids.append(std::vector<TokenId>{});
  ids.append(std::vector<TokenId>{-7});
  ids.append(first_turn);
  EXPECT_EQ(json_of(ids), "[0,151643,-7,0,151643]");
  EXPECT_EQ(ids.to_vector(), (std::vector<TokenId>{0, 151643, -7, 0, 151643}));
  EXPECT_EQ(json_of(first_turn), "[0,151643]");
  EXPECT_EQ(first_turn.json()[1].data(), ids.json()[1].data()) << "the text is shared";
}

TEST(IdSegment, KeepsTheHashesOfTheLatestContextForEachBlockSize) {
  const IdSegment segment({3, 151643});
  int made = 0;
  const auto made_after = [&](std::size_t block_size, std::uint64_t context) {
    segment.hashes(block_size, context, [&](std::span<const TokenId> ids) {
      EXPECT_EQ(std::vector(ids.begin(), ids.end()), (std::vector<TokenId>{3, 151643}));
      ++made;
      return IdSegment::Hashes();
    });
    return made;
  };
  EXPECT_EQ(made_after(16, 1), 1);
  segment.json();
  EXPECT_EQ(made_after(64, 1), 2);
  EXPECT_EQ(made_after(16, 1), 2);
  EXPECT_EQ(made_after(16, 2), 3);
  EXPECT_EQ(made_after(16, 2), 3);
}

}  // namespace
}  // namespace baton
