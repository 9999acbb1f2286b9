#include "oracle.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <random>
#include <stdexcept>

namespace baton::kv::test {
namespace {

using std::to_string;

struct Row {
  const char* part;
  std::uint64_t layer;
  std::uint64_t head;
  std::uint64_t token;
  std::span<std::byte> bytes;
};

std::uint64_t mix(std::uint64_t x) {
  x = (x ^ (x >> 31)) * 0x9e3779b97f4a7c15;
  return x ^ (x >> 29);
}

using RowBuffer = std::array<std::uint64_t, 1152 / 8>;

RowBuffer::pointer content(const Row& row, std::uint64_t seed, RowBuffer& words) {
  std::uint64_t key = mix(mix(mix(mix(seed + 1) + row.layer) + row.head) + row.token);
  for (const char* letter = row.part; *letter != 0; ++letter) key = key * 131 + *letter;
  key = mix(key);
  for (std::size_t word = 0; word * 8 < row.bytes.size(); ++word) words[word] = mix(key + word);
  return words.data();
}

std::uint64_t latent_bytes(const std::string& preset) {
  if (preset == "mla" || preset == "deepseek-v3.2-bf16") return (512 + 64) * std::uint64_t{2};
  if (preset == "mla-fp8") return 512 + 64;
  if (preset == "deepseek-v3.2") return 512 + 4 * 4 + 64 * 2;
  throw std::invalid_argument("the oracle does not know " + preset);
}

// Visits a rank's rows of one prompt. Its arrays of pages follow each other, layer by layer, each
// from a multiple of 4,096 bytes.
template <class Visit>
class Walk {
 public:
  Walk(const Oracle& oracle, std::span<std::byte> pool, const Prompt& prompt, Visit visit)
      : oracle_(oracle), pool_(pool), prompt_(prompt), visit_(visit) {}

  void run() {
    const std::uint64_t stages = shape_.stages;
    for (layer_ = oracle_.stage * shape_.layers / stages;
         layer_ < (oracle_.stage + 1) * shape_.layers / stages; ++layer_) {
      if (shape_.preset.starts_with("gqa")) {
        heads("k");
        heads("v");
      } else {
        latent();
        if (shape_.preset.starts_with("deepseek-v3.2")) indexer();
      }
    }
  }

 private:
  void heads(const char* part) {
    constexpr std::uint64_t kHeads = 8;
    constexpr std::uint64_t kRow = 256;
    const std::uint64_t own = shape_.tp < kHeads ? kHeads / shape_.tp : 1;
    const std::uint64_t first = oracle_.tp_rank * kHeads / shape_.tp;
    const bool nhd = shape_.preset == "gqa-nhd";
    array(size_ * own * kRow, [&](std::uint64_t token, std::uint64_t page, std::uint64_t t) {
      for (std::uint64_t h = 0; h < own; ++h) {
        row(part, first + h, token, page + (nhd ? t * own + h : h * size_ + t) * kRow, kRow);
      }
    });
  }

  void latent() {
    const std::uint64_t bytes = latent_bytes(shape_.preset);
    array(size_ * bytes, [&](std::uint64_t token, std::uint64_t page, std::uint64_t t) {
      row("latent", 0, token, page + t * bytes, bytes);
    });
  }

  void indexer() {
    array(size_ * 132, [&](std::uint64_t token, std::uint64_t page, std::uint64_t t) {
      row("index key", 0, token, page + t * 128, 128);
      row("index scale", 0, token, page + size_ * 128 + t * 4, 4);
    });
  }

  template <class VisitToken>
  void array(std::uint64_t page_bytes, VisitToken visit_token) {
    for (std::uint64_t token = prompt_.first_token; token < prompt_.tokens; ++token) {
      const std::uint64_t page = prompt_.pages.at((token - prompt_.first_token) / size_);
      visit_token(token, start_ + page * page_bytes, token % size_);
    }
    start_ = (start_ + shape_.page_count * page_bytes + 4095) / 4096 * 4096;
  }

  void row(const char* part, std::uint64_t head, std::uint64_t token, std::uint64_t offset,
           std::uint64_t bytes) {
    if (offset + bytes > pool_.size()) throw std::out_of_range("the pool is too small");
    visit_(Row{part, layer_, head, token, pool_.subspan(offset, bytes)});
  }

  const Oracle& oracle_;
  const Shape& shape_ = oracle_.shape;
  const std::uint64_t size_ = shape_.page_tokens;
  std::span<std::byte> pool_;
  const Prompt& prompt_;
  Visit visit_;
  std::uint64_t layer_ = 0;
  std::uint64_t start_ = 0;
};

}  // namespace

Prompt place(const Shape& shape, std::uint64_t seed, std::uint64_t tokens,
             std::uint64_t first_token) {
  std::vector<std::uint32_t> pages(shape.page_count);
  std::iota(pages.begin(), pages.end(), 0);
  // The two sides of a transfer must not get the same pages.
  static std::mt19937 random(1);
  std::ranges::shuffle(pages, random);
  pages.resize((tokens - first_token + shape.page_tokens - 1) / shape.page_tokens);
  return {seed, tokens, first_token, std::move(pages)};
}

void Oracle::write(std::span<std::byte> pool, const Prompt& prompt) const {
  RowBuffer words;
  Walk(*this, pool, prompt, [&](const Row& row) {
    std::memcpy(row.bytes.data(), content(row, prompt.seed, words), row.bytes.size());
  }).run();
}

std::string Oracle::take(std::span<std::byte> pool, const Prompt& prompt) const {
  RowBuffer words;
  std::string wrong;
  Walk(*this, pool, prompt, [&](const Row& row) {
    if (wrong.empty() &&
        std::memcmp(row.bytes.data(), content(row, prompt.seed, words), row.bytes.size()) != 0) {
      wrong = std::string("wrong ") + row.part + " at layer " + to_string(row.layer) + ", head " +
              to_string(row.head) + ", token " + to_string(row.token);
    }
    std::memset(row.bytes.data(), static_cast<int>(kPoison), row.bytes.size());
  }).run();
  return wrong;
}

}  // namespace baton::kv::test
