#include "msgpack.h"

#include <random>

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "msgpack_numbers.h"

namespace baton::engines {
namespace {

using Tree = nlohmann::json;

Tree random_tree(std::mt19937_64& random, int depth) {
  const std::size_t size = std::array{0, 3, 15, 16, 40, 300}[random() % (depth == 0 ? 6 : 3)];
  const std::size_t length =
      std::array{0, 31, 32, 255, 256, 70'000}[random() % (depth < 2 ? 6 : 4)];
  const std::uint64_t number = random() >> random() % 64;
  Tree tree;
  switch (depth == 0 ? 8 + random() % 2 : random() % (depth < 3 ? 10 : 8)) {
    case 0:
      return std::array<Tree, 4>{nullptr, true, 0.5, 0.1}[random() % 4];
    case 1:
      return ~static_cast<std::int64_t>(number >> 1);
    case 2:
      return std::string(length, 's');
    case 3:
      return Tree::binary(std::vector<std::uint8_t>(length, 0xc1));
    case 4:
      return Tree::binary(std::vector<std::uint8_t>(random() % 20), /*subtype=*/5);
    case 8:
      tree = Tree::array();
      while (tree.size() < size) tree.push_back(random_tree(random, depth + 1));
      return tree;
    case 9:
      tree = Tree::object();
      while (tree.size() < size)
        tree.emplace(std::to_string(tree.size()), random_tree(random, depth + 1));
      return tree;
    default:
      return number;
  }
}

void expect_same(const Msgpack& value, const Tree& tree) {
  EXPECT_EQ(value.is_null(), tree.is_null());
  EXPECT_EQ(value.is_map(), tree.is_object());
  EXPECT_EQ(value.size(), tree.is_array() ? tree.size() : 0);
  if (tree.is_number_integer()) {
    EXPECT_EQ(value.integer(), tree.get<std::uint64_t>());
  } else if (tree.is_string()) {
    EXPECT_TRUE(value == tree.get<std::string>());
  } else if (tree.is_binary() && !tree.get_binary().has_subtype()) {
    EXPECT_EQ(value.bytes(), std::string(tree.get_binary().begin(), tree.get_binary().end()));
  } else if (tree.is_array()) {
    for (std::size_t i = 0; const Msgpack& item : value) expect_same(item, tree.at(i++));
    EXPECT_TRUE(value[tree.size()].is_null());
  } else if (tree.is_object()) {
    for (const auto& [key, member] : tree.items()) expect_same(value.find(key), member);
    EXPECT_TRUE(value.find("absent").is_null());
  } else {
    EXPECT_ANY_THROW(value.integer());
  }
}

TEST(Msgpack, ReadsWhatALibraryWritesAndNoPartOfIt) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 100; ++round) {
    const Tree tree = random_tree(random, 0);
    std::string bytes;
    Tree::to_msgpack(tree, bytes);
    const Msgpack::Document document = Msgpack::parse(bytes);
    ASSERT_FALSE(document.values.empty());
    expect_same(document.values.front(), tree);
    EXPECT_TRUE(Msgpack::parse(bytes.substr(0, random() % bytes.size())).values.empty());
    EXPECT_TRUE(Msgpack::parse(bytes + '\0').values.empty());
  }
}

TEST(Msgpack, ALongArrayOfSmallNumbersIsPacked) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 300; ++round) {
    std::vector<std::uint32_t> numbers(16 + random() % 200);
    // Some rounds have only the narrowest, of which the most fit in a window.
    const int most_bits = std::array{32, 17, 8, 7}[round % 4];
    for (std::uint32_t& number : numbers) number = random() >> (63 - random() % most_bits);
    Tree spoiled = numbers;
    spoiled[random() % numbers.size()] = std::array<Tree, 3>{-1, 1ULL << 32, nullptr}[round % 3];
    std::string bytes;
    Tree::to_msgpack({spoiled, numbers}, bytes);
    const Msgpack::Document document = Msgpack::parse(bytes);
    expect_same(document.values.at(0)[0], spoiled);
    EXPECT_TRUE(std::ranges::equal(document.values[0][1].numbers(), numbers));
    EXPECT_TRUE(Msgpack::parse(bytes.substr(0, bytes.size() - 1)).values.empty());
  }
}

// Most bytes are tags, so payloads look like numbers' starts, and a stray byte is often invalid.
TEST(Msgpack, EachVectorLevelTakesTheSameNumbers) {
  if (best_vector_level() == VectorLevel::none) GTEST_SKIP() << "this CPU has no AVX2";
  std::mt19937_64 random(1);
  int taken = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string bytes(random() % 400, '\0');
    for (char& byte : bytes) byte = "\xcc\xcd\xce\x7f\x01"[random() % (2 + round % 4)];
    if (round % 3 == 0 && !bytes.empty())
      bytes[random() % bytes.size()] = static_cast<char>(random());
    const std::size_t count = random() % 150;
    const auto take = [&](VectorLevel level) {
      std::string_view rest = bytes;
      std::vector<std::uint32_t> numbers(count);
      if (!take_msgpack_numbers(rest, numbers, level)) numbers.clear();
      return std::pair(numbers, rest.size());
    };
    const auto wanted = take(VectorLevel::none);
    taken += wanted.first.empty() ? 0 : 1;
    ASSERT_EQ(take(VectorLevel::avx2), wanted) << "round " << round;
    ASSERT_EQ(take(best_vector_level()), wanted) << "round " << round;
  }
  EXPECT_GT(taken, 1000);
}

TEST(Msgpack, RefusesDeepNestingAndSizesThatAreNotThere) {
  EXPECT_TRUE(Msgpack::parse(std::string(100'000, '\x91') + '\0').values.empty());
  for (const char* tag : {"\xc6", "\xdb", "\xdd", "\xdf"})
    EXPECT_TRUE(Msgpack::parse(tag + std::string(20, '\x7f')).values.empty());
}

}  // namespace
}  // namespace baton::engines
