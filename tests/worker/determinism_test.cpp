// Compares llama.cpp's logits bit for bit, on a model with random weights.

#include <bit>
#include <map>
#include <random>
#include <thread>

#include <gtest/gtest.h>

#include "llama/gguf_writer.h"
#include "scheduler.h"
#include "support/temp_dir.h"

namespace baton::worker {
namespace {

using namespace std::chrono_literals;
using Tokens = std::vector<TokenId>;
using Logits = std::vector<std::uint32_t>;  // the bits, for all tokens of a reply

constexpr std::size_t kVocabSize = 64;
// The prompt fills a context of 256 cells on its way, and the reply one of 512.
constexpr std::size_t kPromptTokens = 470;
constexpr std::size_t kReplyTokens = 70;

Tokens random_tokens(unsigned seed, std::size_t count) {
  std::mt19937 generator(seed);
  Tokens tokens(count);
  for (TokenId& token : tokens) token = static_cast<TokenId>(generator() % kVocabSize);
  return tokens;
}

Tokens joined(Tokens head, const Tokens& tail) {
  head.insert(head.end(), tail.begin(), tail.end());
  return head;
}

// Every matrix is at least 32 wide, since llama.cpp gives no smaller one to BLAS.
void write_model(const std::filesystem::path& path) {
  constexpr std::size_t kWidth = 128;
  llama::GgufWriter gguf;
  gguf.set_text("general.architecture", "llama");
  gguf.set_text("tokenizer.ggml.model", "none");
  gguf.set_integer("llama.vocab_size", kVocabSize);
  gguf.set_integer("llama.context_length", 1024);
  gguf.set_integer("llama.embedding_length", kWidth);
  gguf.set_integer("llama.feed_forward_length", kWidth);
  gguf.set_integer("llama.block_count", 2);
  gguf.set_integer("llama.attention.head_count", 2);
  gguf.set_real("llama.attention.layer_norm_rms_epsilon", 1e-5);

  std::mt19937 generator(1);
  const auto add = [&](const std::string& name, const std::vector<std::size_t>& shape) {
    gguf.add_tensor(name + ".weight", shape, [&generator, shape] {
      const bool is_norm = shape.size() == 1;
      std::vector<float> values(is_norm ? kWidth : shape[0] * kWidth);
      std::normal_distribution<float> weights(is_norm ? 1 : 0, 0.1F);
      for (float& value : values) value = weights(generator);
      return values;
    });
  };
  add("token_embd", {kVocabSize, kWidth});
  add("output_norm", {kWidth});
  for (const std::string layer : {"blk.0.", "blk.1."}) {
    for (const char* name : {"attn_norm", "ffn_norm"}) add(layer + name, {kWidth});
    for (const char* name :
         {"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"}) {
      add(layer + name, {kWidth, kWidth});
    }
  }
  gguf.write(path);
}

// Keeps the logits that the scheduler asks for, by prompt.
class RecordingEngine final : public Engine {
 public:
  explicit RecordingEngine(std::unique_ptr<Engine> engine) : engine_(std::move(engine)) {}

  std::span<const kv::Pool> pools() const override { return engine_->pools(); }

  Result<std::unique_ptr<Session>> open(std::span<const PageId> pages,
                                        std::size_t tokens) override {
    return engine_->open(pages, tokens);
  }

  Result<Duration> step(std::span<const Work> batch) override {
    batch_ = batch;
    return engine_->step(batch);
  }

  void candidates(std::size_t entry, std::vector<Candidate>& out) override {
    engine_->candidates(entry, out);
    // A step's tokens are the end of an array that begins with the prompt.
    const Work& work = batch_[entry];
    Logits& bits = logits[Tokens(work.tokens.data() - work.position,
                                 work.tokens.data() + work.tokens.size() - work.output_tokens)];
    for (const Candidate& c : out) bits.push_back(std::bit_cast<std::uint32_t>(c.logit));
  }

  std::map<Tokens, Logits> logits;

 private:
  std::unique_ptr<Engine> engine_;
  std::span<const Work> batch_;
};

// A rank with no thread.
struct TestRank {
  TestRank(const Model& model, const Options& options)
      : settings(options, model.facts), engine(model.make_engine(settings)) {
    const kv::Options ends{.secret = "the secret of the tests", .timeout = 20s};
    if (options.role == Role::prefill) transfers.sender.emplace(kv::Peer{"127.0.0.1", 0}, ends);
    if (options.role == Role::decode) transfers.receiver.emplace(ends);
    transfers.fetcher.emplace(ends);
    lending_port = scheduler.start_lending({{"127.0.0.1", 0}, ends});
  }

  void submit(const Tokens& prompt, const std::optional<Bootstrap>& bootstrap = {}) {
    scheduler.submit({.prompt = prompt,
                      .sampling = {.max_tokens = kReplyTokens, .seed = 1},
                      .bootstrap = bootstrap,
                      .hint = hint});
  }

  // Returns whether a request is left.
  bool step() {
    scheduler.poll();
    if (scheduler.compute()) scheduler.commit();
    for (const Update& update : scheduler.take_updates()) {
      if (update.ending && !*update.ending) ADD_FAILURE() << update.ending->error().message;
      if (update.token) output.push_back(*update.token);
      cached_tokens = update.cached_tokens;
    }
    return scheduler.stats().running + scheduler.stats().waiting > 0;
  }

  Logits take_logits(const Tokens& prompt) { return std::exchange(engine.logits[prompt], {}); }

  // Also finishes the requests that are running.
  Logits run(const Tokens& prompt) {
    output.clear();
    submit(prompt);
    while (step()) {
    }
    Logits logits = take_logits(prompt);
    EXPECT_EQ(logits.size(), kReplyTokens * kVocabSize);
    return logits;
  }

  Settings settings;
  RecordingEngine engine;
  TransferEnds transfers;
  Scheduler scheduler{settings, engine, transfers, [] {}};
  std::uint16_t lending_port = 0;
  std::optional<FetchHint> hint;
  Tokens output;
  std::size_t cached_tokens = 0;
};

// The parameter is the page size. A page of 32 tokens or more is computed by BLAS.
class Determinism : public testing::TestWithParam<std::size_t> {
 protected:
  void SetUp() override {
    if (const auto reason = why_no_llama()) GTEST_SKIP() << *reason;
    write_model(options.model);
    model = load_llama_model(options, {});
  }

  TestRank rank(Role role = Role::both) {
    options.role = role;
    return {*model, options};
  }

  std::size_t whole_pages(std::size_t tokens) const {
    return tokens / options.page_tokens * options.page_tokens;
  }

  // Behind a running reply, and a prompt that leaves it an odd part of a chunk.
  Logits among_others() {
    TestRank busy = rank();
    busy.submit(random_tokens(2, 37));
    for (int i = 0; i < 5; ++i) busy.step();
    busy.submit(random_tokens(3, 211));
    return busy.run(prompt);
  }

  Logits handed_over(TestRank& prefill, TestRank& decode) {
    const Bootstrap bootstrap{{"127.0.0.1", prefill.transfers.sender->port()}, ++room};
    prefill.submit(prompt, bootstrap);
    decode.submit(prompt, bootstrap);
    for (bool busy = true; busy; std::this_thread::yield()) {
      busy = prefill.step();
      busy |= decode.step();
    }
    Logits logits = prefill.take_logits(prompt);
    std::ranges::copy(decode.take_logits(prompt), std::back_inserter(logits));
    return logits;
  }

  Logits with_a_fetch(TestRank& asker, TestRank& lender) {
    asker.hint = FetchHint{{"127.0.0.1", lender.lending_port}};
    for (const Digest& page : generation::page_digests(prompt, options.page_tokens, ""))
      asker.hint->page_hashes.push_back(shorten(page));
    asker.submit(prompt);
    for (; asker.step(); std::this_thread::yield()) lender.step();
    return asker.take_logits(prompt);
  }

  test::TempDir folder;
  Options options{.model = folder.path() / "model.gguf",
                  .page_tokens = GetParam(),
                  .deterministic = true,
                  .capacity_tokens = 2048,
                  .chunk_tokens = 150,
                  .threads = 1};
  std::unique_ptr<Model> model;
  Tokens prompt = random_tokens(1, kPromptTokens);
  std::uint64_t room = 0;
};

TEST_P(Determinism, OtherRequestsChangeTheLogitsOnlyWithoutTheFlag) {
  EXPECT_EQ(among_others(), rank().run(prompt));
  options.deterministic = false;
  EXPECT_NE(among_others(), rank().run(prompt));
}

TEST_P(Determinism, ACachedPrefixChangesNothing) {
  const Logits cold = rank().run(prompt);
  for (const int shared : {1, 64, 255, 256, 257, 469}) {
    TestRank warm = rank();
    warm.run(Tokens(prompt.begin(), prompt.begin() + shared));
    EXPECT_EQ(warm.run(prompt), cold) << shared;
    EXPECT_EQ(warm.cached_tokens, whole_pages(shared));
  }
}

TEST_P(Determinism, ANextTurnReusesThePromptButNotTheReply) {
  TestRank warm = rank();
  warm.run(prompt);
  const Tokens next = joined(joined(prompt, warm.output), random_tokens(2, 9));
  EXPECT_EQ(warm.run(next), rank().run(next));
  EXPECT_EQ(warm.cached_tokens, whole_pages(kPromptTokens));
}

TEST_P(Determinism, TheChunkSizeAndTheCapacityChangeNothing) {
  const Logits usual = rank().run(prompt);
  options.chunk_tokens = 1;
  options.capacity_tokens = 640;
  EXPECT_EQ(rank().run(prompt), usual);
}

TEST_P(Determinism, AHandOffChangesNothing) {
  const Logits single = rank().run(prompt);
  TestRank prefill = rank(Role::prefill);
  TestRank decode = rank(Role::decode);
  for (const std::size_t cached : {std::size_t{0}, whole_pages(kPromptTokens - 1)}) {
    EXPECT_EQ(handed_over(prefill, decode), single);
    EXPECT_EQ(decode.cached_tokens, cached);
  }
}

TEST_P(Determinism, ATurnThatDecodeComputesOnWhatItReceivedChangesNothing) {
  const Logits single = rank().run(prompt);
  for (const bool prefill_is_exact : {true, false}) {
    options.deterministic = prefill_is_exact;
    TestRank prefill = rank(Role::prefill);
    options.deterministic = true;
    TestRank decode = rank(Role::decode);
    handed_over(prefill, decode);
    EXPECT_EQ(decode.run(prompt), single);
    EXPECT_EQ(decode.cached_tokens, prefill_is_exact ? whole_pages(kPromptTokens - 1) : 0);
  }
}

TEST_P(Determinism, AFetchChangesNothing) {
  const Logits single = rank().run(prompt);
  for (const bool lender_is_exact : {true, false}) {
    options.deterministic = lender_is_exact;
    TestRank lender = rank();
    lender.run(prompt);
    options.deterministic = true;
    TestRank asker = rank();
    EXPECT_EQ(with_a_fetch(asker, lender), single);
    EXPECT_EQ(asker.cached_tokens, lender_is_exact ? whole_pages(kPromptTokens - 1) : 0);
  }
}

// Bit-identical logits could be wrong ones, so this also holds one engine against the other.
TEST_P(Determinism, WorkersWithAndWithoutTheFlagHandOverAndNearlyAgree) {
  options.deterministic = false;
  const Logits usual = rank().run(prompt);
  for (const bool in_prefill : {false, true}) {
    options.deterministic = in_prefill;
    TestRank prefill = rank(Role::prefill);
    options.deterministic = !in_prefill;
    TestRank decode = rank(Role::decode);
    const Logits mixed = handed_over(prefill, decode);
    ASSERT_EQ(mixed.size(), usual.size());
    for (std::size_t i = 0; i < usual.size(); ++i)
      ASSERT_NEAR(std::bit_cast<float>(mixed[i]), std::bit_cast<float>(usual[i]), 1e-3) << i;
  }
}

INSTANTIATE_TEST_SUITE_P(PageSizes, Determinism, testing::Values(1, 16, 64),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace baton::worker
