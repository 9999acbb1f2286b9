// An engine with no weights. It takes the time of a timing model, and its output is a function of
// the bytes in its pages: a page that is wrong, stale or missing changes the reply.

#include <algorithm>
#include <cstring>

#include "engine.h"
#include "mix.h"
#include "page_memory.h"

namespace baton::worker {
namespace {

constexpr std::size_t kDefaultVocabSize = 32000;
constexpr std::size_t kDefaultContextTokens = 131072;
constexpr std::size_t kKvRowBytes = 32;
constexpr std::size_t kIndexerRowBytes = 8;
constexpr std::size_t kCandidates = 8;

struct SimSession final : Session {
  // Rows are written to their pages as they are computed.
  Result<> save_page(PageId, std::size_t, std::size_t) override { return {}; }

  std::uint64_t digest = 0;  // of every row so far
};

class SimModel final : public Model {
 public:
  SimModel(const Options& options, const ModelText& text);

  const ModelFacts& facts() const override { return facts_; }
  std::unique_ptr<Engine> make_engine(const Settings& settings) const override;

  SimOptions options;
  std::vector<TokenId> ordinary_tokens;

 private:
  ModelFacts facts_;
};

class SimEngine final : public Engine {
 public:
  SimEngine(const SimModel& model, const Settings& settings)
      : model_(model),
        memory_({.model = fmt::format("sim with {} tokens", model.ordinary_tokens.size()),
                 .page_tokens = settings.page_tokens,
                 .page_count = settings.page_count,
                 .components = {{"kv", nullptr, kKvRowBytes * settings.page_tokens, kKvRowBytes},
                                {"indexer", nullptr, kIndexerRowBytes * settings.page_tokens,
                                 kIndexerRowBytes}}}) {}

  const kv::Pool& pool() const override { return memory_.pool(); }

  Result<std::unique_ptr<Session>> open(std::span<const PageId> pages,
                                        std::size_t tokens) override {
    auto session = std::make_unique<SimSession>();
    for (std::size_t position = 0; position < tokens; ++position)
      read_rows(*session, pages, position);
    return session;
  }

  Result<Duration> step(std::span<const Work> batch) override {
    outcomes_.clear();
    for (const Work& work : batch) {
      auto& session = static_cast<SimSession&>(work.session);
      for (std::size_t i = 0; i < work.tokens.size(); ++i) {
        write_rows(mix(session.digest, work.tokens[i]), work.pages, work.position + i);
        read_rows(session, work.pages, work.position + i);
      }
      outcomes_.push_back({session.digest, work.output_tokens == model_.options.reply_tokens});
    }
    return duration_of(batch);
  }

  void candidates(std::size_t entry, std::vector<Candidate>& out) override {
    const auto [digest, ends_reply] = outcomes_[entry];
    const std::vector<TokenId>& tokens = model_.ordinary_tokens;
    out.clear();
    for (std::size_t i = 0; i < kCandidates; ++i) {
      out.push_back({tokens[mix(digest, i) % tokens.size()], -0.5F * static_cast<float>(i)});
    }
    if (ends_reply) out.push_back({model_.facts().eos_ids.front(), 1e6F});
  }

 private:
  struct Outcome {
    std::uint64_t digest;
    bool ends_reply;
  };

  // Visits the 8-byte words of one token's rows, in all components.
  template <class Visit>
  void for_each_word(std::span<const PageId> pages, std::size_t position, Visit visit) const {
    const std::size_t page_tokens = pool().page_tokens;
    for (const kv::Component& component : pool().components) {
      std::byte* row = component.page(pages[position / page_tokens]) +
                       position % page_tokens * component.token_bytes;
      for (std::size_t at = 0; at < component.token_bytes; at += sizeof(std::uint64_t))
        visit(row + at);
    }
  }

  void write_rows(std::uint64_t value, std::span<const PageId> pages, std::size_t position) const {
    for_each_word(pages, position, [&](std::byte* word) {
      value = mix(value, position);
      std::memcpy(word, &value, sizeof value);
    });
  }

  void read_rows(SimSession& session, std::span<const PageId> pages, std::size_t position) const {
    for_each_word(pages, position, [&](const std::byte* word) {
      std::uint64_t value = 0;
      std::memcpy(&value, word, sizeof value);
      session.digest = mix(session.digest, value);
    });
  }

  Duration duration_of(std::span<const Work> batch) const {
    const timing::TimingModel& timing = model_.options.timing;
    Duration overhead{};
    Duration prefill{};
    Duration decode{};
    for (const Work& work : batch) {
      if (work.output_tokens > 0) {
        decode = timing.decode_step();
      } else {
        overhead = timing.prefill_overhead();
        prefill += timing.prefill(work.tokens.size(), work.position);
      }
    }
    return overhead + prefill + decode;
  }

  const SimModel& model_;
  PageMemory memory_;
  std::vector<Outcome> outcomes_;
};

SimModel::SimModel(const Options& worker_options, const ModelText& text)
    : options(worker_options.sim) {
  const std::size_t known_tokens =
      text.tokenizer ? text.tokenizer->size() : text.config.vocab_size.value_or(kDefaultVocabSize);
  facts_ = {.vocab_size = text.config.vocab_size.value_or(known_tokens),
            .context_tokens = text.config.context_tokens.value_or(kDefaultContextTokens),
            .eos_ids = text.config.eos_ids};
  for (TokenId id = 0; std::cmp_less(id, known_tokens); ++id) {
    const bool special = std::ranges::count(facts_.eos_ids, id) > 0 ||
                         (text.tokenizer && text.tokenizer->is_special(id));
    if (!special) ordinary_tokens.push_back(id);
  }
  if (ordinary_tokens.empty()) throw_invalid("the model has only special tokens");
  // With no end token in the model's config, the worker needs one that no reply holds.
  if (facts_.eos_ids.empty() && options.reply_tokens) {
    facts_.eos_ids.push_back(ordinary_tokens.back());
    ordinary_tokens.pop_back();
  }
}

std::unique_ptr<Engine> SimModel::make_engine(const Settings& settings) const {
  return std::make_unique<SimEngine>(*this, settings);
}

}  // namespace

std::unique_ptr<Model> load_sim_model(const Options& options, const ModelText& text) {
  return std::make_unique<SimModel>(options, text);
}

}  // namespace baton::worker
