// What depends on the time. tests/e2e/test_stored_responses.py has the rest, and Redis.

#include "baton/store/store.h"

#include <gtest/gtest.h>

#include "baton/base/file.h"

#include "support/temp_dir.h"

namespace baton::store {
namespace {

using namespace std::chrono_literals;

constexpr WallTime kStart{1000h};

class StoreFile : public testing::Test {
 protected:
  void put(const std::string& id, std::string previous, std::chrono::hours age) {
    store.put({"a", id}, {std::move(previous), id + ",", "response " + id}, kStart + age);
  }
  std::optional<std::string> history(std::string id, std::chrono::hours age,
                                     std::size_t max_bytes = 1000) {
    return store.read_history({"a", std::move(id)}, max_bytes, kStart + age);
  }
  bool is_on_disk(std::string_view text) const {
    return std::ranges::any_of(std::filesystem::directory_iterator(dir.path()), [&](auto& entry) {
      return value_or_throw(read_file(entry.path())).contains(text);
    });
  }

  test::TempDir dir;
  Store store{{.place = dir.path() / "responses.db", .lifetime = 10h}};
};

TEST_F(StoreFile, AConversationOutlivesItsFirstResponse) {
  put("one", "", 0h);
  put("two", "one", 9h);
  put("fork", "one", 1h);
  store.sweep(kStart + 18h);
  EXPECT_EQ(history("two", 18h), "one,two,");
  EXPECT_EQ(store.read_response({"a", "one"}, kStart + 9h), "response one");
  EXPECT_EQ(store.read_response({"a", "one"}, kStart + 10h), std::nullopt);
  EXPECT_EQ(history("one", 10h), std::nullopt);
  EXPECT_EQ(history("fork", 11h), std::nullopt);
  EXPECT_EQ(history("two", 19h), std::nullopt);
}

TEST_F(StoreFile, WhatHasExpiredOrIsDeletedLeavesTheDiskWithTheNextSweep) {
  put("first-secret", "", 0h);
  put("second-secret", "", 5h);
  put("third-secret", "", 5h);
  EXPECT_TRUE(store.erase({"a", "second-secret"}, kStart + 6h));
  EXPECT_TRUE(is_on_disk("response first-secret"));
  store.sweep(kStart + 10h);
  EXPECT_FALSE(is_on_disk("first-secret"));
  EXPECT_FALSE(is_on_disk("second-secret"));
  EXPECT_TRUE(is_on_disk("response third-secret"));
}

TEST_F(StoreFile, AHistoryIsReadOnlyUpToItsLimit) {
  store.put({"a", "one"}, {"", std::string(1'000'000, 'x'), ""}, kStart);
  EXPECT_EQ(history("one", 0h, 1'000'000).value_or("").size(), 1'000'000);
  const auto refused = catching([&] { return history("one", 0h, 999'999); });
  ASSERT_FALSE(refused);
  EXPECT_EQ(refused.error().code, "context_length_exceeded");
}

}  // namespace
}  // namespace baton::store
