// Prints the block index's figures as one line of JSON. Times are CPU times on one core.
// Usage: index_driver [MOONCAKE_TRACE.jsonl.gz]

#include <algorithm>
#include <deque>
#include <iostream>
#include <random>

#include <boost/unordered/unordered_flat_map.hpp>
#include <zlib.h>

#include "baton/base/json.h"
#include "baton/base/json_writer.h"

#include "../support/heap_bytes.h"
#include "../support/index_events.h"
#include "block_index.h"
#include "cpu_clock.h"

namespace baton::routing {
namespace {

constexpr std::size_t kBlockTokens = 16;
constexpr CacheId kCaches = 8;

// A prompt, as the contents of its blocks.
struct Prompt {
  std::vector<std::uint64_t> contents;
  CacheId cache = 0;
};

std::vector<BlockHash> hashes_of(std::span<const std::uint64_t> contents) {
  std::vector<BlockHash> hashes;
  BlockHash hash = salt_hash("");
  for (const std::uint64_t content : contents) hashes.push_back(hash = chain_hash(hash, content));
  return hashes;
}

// A block's handle is its hash.
BlocksStored store_of(std::span<const std::uint64_t> contents, std::size_t first = 0) {
  const auto hashes = hashes_of(contents);
  BlocksStored stored;
  if (first > 0) stored.parent = hashes[first - 1];
  for (std::size_t i = first; i < hashes.size(); ++i)
    stored.blocks.push_back({hashes[i], contents[i]});
  return stored;
}

// Each id of the trace stands for 512 tokens. The second picks the cache, so a conversation stays.
std::vector<Prompt> read_mooncake(const char* path) {
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> file(gzopen(path, "rb"), gzclose);
  if (!file) throw_invalid("cannot open {}", path);
  constexpr std::size_t kBlocksPerId = 512 / kBlockTokens;
  std::vector<Prompt> prompts;
  JsonParser parser;
  std::vector<char> line(1U << 16U);
  while (gzgets(file.get(), line.data(), static_cast<int>(line.size())) != nullptr) {
    const Json request = value_or_throw(parser.parse(line.data()));
    const std::vector<Json> ids = request["hash_ids"].items();
    const std::size_t blocks =
        request["input_length"].unsigned_integer().value_or(0) / kBlockTokens;
    if (ids.empty() || blocks > ids.size() * kBlocksPerId) throw_invalid("not a Mooncake trace");
    const auto id = [&](std::size_t i) { return ids[i].unsigned_integer().value_or(0); };
    Prompt& prompt = prompts.emplace_back();
    prompt.cache = id(ids.size() > 1 ? 1 : 0) % kCaches;
    for (std::size_t i = 0; i < blocks; ++i) prompt.contents.push_back(id(i / kBlocksPerId));
  }
  return prompts;
}

// Little sharing: one of four heads of two blocks, then from 1 to `longest` blocks of its own.
std::vector<Prompt> make_unrelated(std::size_t longest) {
  constexpr std::size_t kTotalBlocks = 1'500'000;
  std::mt19937_64 random(1);
  std::vector<Prompt> prompts(2 * kTotalBlocks / (longest + 1));
  for (Prompt& prompt : prompts) {
    prompt.cache = random() % kCaches;
    prompt.contents.assign(2, random() % 4);
    std::generate_n(std::back_inserter(prompt.contents), 1 + random() % longest, std::ref(random));
  }
  return prompts;
}

// An engine's cache. It evicts the prompt that was used longest ago, from its end.
class Engine {
 public:
  std::pair<BlocksRemoved, BlocksStored> serve(const Prompt& prompt, std::size_t capacity) {
    const auto hashes = hashes_of(prompt.contents);
    std::size_t held = 0;
    for (std::size_t i = hashes.size(); i-- > 0;) {
      held += uses_left_[hashes[i]]++ > 0 ? 1 : 0;
      uses_.push_back(hashes[i]);
    }
    BlocksRemoved removed;
    for (; uses_left_.size() > capacity; uses_.pop_front()) {
      if (--uses_left_[uses_.front()] > 0) continue;
      removed.handles.push_back(uses_.front());
      uses_left_.erase(uses_.front());
    }
    return {std::move(removed), store_of(prompt.contents, held)};
  }

  std::size_t size() const { return uses_left_.size(); }

 private:
  std::deque<BlockHash> uses_;  // the oldest first
  boost::unordered_flat_map<BlockHash, std::size_t> uses_left_;
};

double used_bytes() {
  return static_cast<double>(heap_bytes());
}

// Looks up each prompt and applies the events that it causes, which are made before the clock
// starts. The index's memory is what destroying it gives back.
void measure_traffic(JsonWriter& out, std::span<const Prompt> prompts, std::size_t capacity) {
  struct Step {
    CacheId cache;
    std::vector<BlockHash> hashes;
    KvEvent removal;
    KvEvent store;
  };
  std::vector<Step> steps;
  std::size_t operations = 0;
  std::vector<Engine> engines(kCaches);
  for (const Prompt& prompt : prompts) {
    auto [removed, stored] = engines[prompt.cache].serve(prompt, capacity);
    operations += prompt.contents.size() + removed.handles.size() + stored.blocks.size();
    steps.push_back(
        {prompt.cache, hashes_of(prompt.contents), std::move(removed), std::move(stored)});
  }

  auto index = std::make_unique<BlockIndex>();
  for (CacheId cache = 0; cache < kCaches; ++cache) index->reset(cache, capacity);
  Overlap overlap;
  const double start = bench::cpu_seconds();
  for (const Step& step : steps) {
    index->match(step.hashes, std::nullopt, overlap);
    apply_event(*index, step.cache, step.removal);
    apply_event(*index, step.cache, step.store);
  }
  const double seconds = bench::cpu_seconds() - start;

  std::size_t blocks = 0;
  for (CacheId cache = 0; cache < kCaches; ++cache) {
    const auto stats = index->stats(cache);
    if (stats.blocks != engines[cache].size()) throw_invalid("the index lost blocks");
    blocks += stats.blocks;
  }
  const double with_index = used_bytes();
  index.reset();
  const double bytes = with_index - used_bytes();
  out.field("resident_blocks", blocks)
      .field("bytes_per_block", bytes / static_cast<double>(blocks))
      .field("block_operations_per_second", static_cast<double>(operations) / seconds);
}

// The median of several rounds, with the processor's caches warm.
template <class Work>
double seconds_for(int repeats, const Work& work) {
  std::array<double, 9> rounds{};
  for (double& round : rounds) {
    const double start = bench::cpu_seconds();
    for (int i = 0; i < repeats; ++i) work();
    round = (bench::cpu_seconds() - start) / repeats;
  }
  std::ranges::sort(rounds);
  return rounds[rounds.size() / 2];
}

// All caches hold a prompt's first 64 blocks, and four hold from a quarter to all of it. It was
// built in `turns` equal steps, each of which branched off before the last one's end.
void measure_lookup(JsonWriter& out, CacheId caches, std::size_t tokens, std::size_t turns) {
  std::vector<TokenId> ids(tokens);
  std::ranges::generate(ids, [random = std::mt19937(1)]() mutable { return random() % 100'000; });
  std::vector<std::uint64_t> contents;
  for (std::size_t at = 0; at < tokens; at += kBlockTokens)
    contents.push_back(content_hash(std::span(ids).subspan(at, kBlockTokens)));

  BlockIndex index;
  for (CacheId cache = 0; cache < caches; ++cache) {
    index.reset(cache, 100'000);
    apply_event(index, cache, store_of(std::span(contents).first(64)));
  }
  for (CacheId quarters = 1; quarters <= 4; ++quarters) {
    for (std::size_t turn = 1; turn <= turns; ++turn) {
      const std::size_t blocks =
          std::min(contents.size() * turn / turns, contents.size() * quarters / 4);
      std::vector<std::uint64_t> with_reply(contents.data(), contents.data() + blocks);
      with_reply.push_back(turn);
      apply_event(index, caches * quarters / 4 - 1, store_of(with_reply));
    }
  }

  const std::array sizes{kBlockTokens};
  const PromptBlocks prompt(ids, "", sizes);
  const auto hashes = prompt.hashes(kBlockTokens);
  Overlap overlap;
  out.field("match_seconds", seconds_for(5000, [&] { index.match(hashes, std::nullopt, overlap); }))
      .field("hash_seconds", seconds_for(50, [&] { const PromptBlocks again(ids, "", sizes); }));
  if (overlap.on_gpu.front() != 64 || overlap.on_gpu.back() != hashes.size())
    throw_invalid("the match is wrong");
}

std::string measure(const char* trace_path) {
  std::string text;
  JsonWriter out(text);
  out.begin_object().key("traffic").begin_array();
  const auto traffic = [&](std::string_view name, const std::vector<Prompt>& prompts) {
    // 1.5 M tokens, and the size at which the table of handles has just doubled, its emptiest.
    for (const std::size_t capacity : {93'750, 49'200}) {
      measure_traffic(out.begin_object().field("name", name), prompts, capacity);
      out.field("blocks_per_cache", capacity).end_object();
    }
  };
  if (trace_path != nullptr) traffic("mooncake", read_mooncake(trace_path));
  traffic("unrelated, up to 2,048 tokens", make_unrelated(128));
  traffic("unrelated, up to 128 tokens", make_unrelated(8));

  out.end_array().key("lookups").begin_array();
  for (const auto& [tokens, turns] : {std::pair{8192, 4}, {131'072, 1}, {131'072, 64}}) {
    for (const CacheId caches : {64, 1024}) {
      out.begin_object().field("tokens", tokens).field("turns", turns).field("caches", caches);
      measure_lookup(out, caches, tokens, turns);
      out.end_object();
    }
  }
  out.end_array().end_object();
  return text;
}

}  // namespace
}  // namespace baton::routing

int main(int argc, char** argv) {
  const auto result = baton::catching(
      [&] { std::cout << baton::routing::measure(argc > 1 ? argv[1] : nullptr) << '\n'; });
  if (!result) std::cerr << result.error().message << '\n';
  return result ? 0 : 1;
}
