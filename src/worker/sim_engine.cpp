// An engine with no weights. It takes the time of a timing model, and its output is a function of
// the bytes in its pages: a page that is wrong, stale or missing changes the reply.

#include <algorithm>

#include "engine.h"
#include "mix.h"
#include "script.h"
#include "sim_cache.h"

namespace baton::worker {
namespace {

constexpr std::size_t kDefaultVocabSize = 32000;
constexpr std::size_t kDefaultContextTokens = 131072;
constexpr std::size_t kCandidates = 8;

struct SimSession final : Session {
  // Rows are written to their pages as they are computed.
  Result<> save_page(PageId, std::size_t, std::size_t) override { return {}; }

  std::uint64_t digest = 0;                          // of every token's seed so far
  std::optional<std::span<const TokenId>> scripted;  // none until it is looked up
};

class SimModel final : public Model {
 public:
  SimModel(const Options& options, const ModelText& text);

  std::unique_ptr<Engine> make_engine(const Settings& settings) const override;

  SimOptions options;
  std::vector<TokenId> ordinary_tokens;
  std::optional<Script> script;
};

class SimEngine final : public Engine {
 public:
  SimEngine(const SimModel& model, const Settings& settings)
      : model_(model),
        cache_(model.options, settings,
               fmt::format("sim with {} tokens", model.ordinary_tokens.size())) {}

  std::span<const kv::Pool> pools() const override { return cache_.pools(); }

  Result<std::unique_ptr<Session>> open(std::span<const PageId> pages,
                                        std::size_t tokens) override {
    auto session = std::make_unique<SimSession>();
    try {
      for (const std::uint64_t seed : cache_.read(pages, tokens)) {
        session->digest = mix(session->digest, seed);
      }
    } catch (const kv::TransferError& error) {
      return fail(ErrorKind::internal, "cannot read the cache: {}", error.what());
    }
    return session;
  }

  Result<Duration> step(std::span<const Work> batch) override {
    outcomes_.clear();
    for (const Work& work : batch) {
      auto& session = static_cast<SimSession&>(work.session);
      seeds_.clear();
      for (const TokenId token : work.tokens) {
        seeds_.push_back(mix(session.digest, token));
        session.digest = mix(session.digest, seeds_.back());
      }
      try {
        cache_.write(work.pages, work.position, seeds_);
      } catch (const kv::TransferError& error) {
        return fail(ErrorKind::internal, "cannot write the cache: {}", error.what());
      }
      outcomes_.push_back({session.digest, forced_token(session, work)});
    }
    return duration_of(batch);
  }

  void candidates(std::size_t entry, std::vector<Candidate>& out) override {
    const auto [digest, forced] = outcomes_[entry];
    const std::vector<TokenId>& tokens = model_.ordinary_tokens;
    out.clear();
    for (std::size_t i = 0; i < kCandidates; ++i) {
      out.push_back({tokens[mix(digest, i) % tokens.size()], -0.5F * static_cast<float>(i)});
    }
    if (forced) out.push_back({*forced, 1e6F});
  }

 private:
  struct Outcome {
    std::uint64_t digest;
    std::optional<TokenId> forced;
  };

  std::optional<TokenId> forced_token(SimSession& session, const Work& work) const {
    if (model_.script && !session.scripted) session.scripted = model_.script->reply_to(work.prompt);
    if (session.scripted && work.output_tokens < session.scripted->size()) {
      return (*session.scripted)[work.output_tokens];
    }
    if (work.output_tokens != model_.options.reply_tokens) return std::nullopt;
    return model_.facts.eos_ids.front();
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
  SimCache cache_;
  std::vector<std::uint64_t> seeds_;
  std::vector<Outcome> outcomes_;
};

SimModel::SimModel(const Options& worker_options, const ModelText& text)
    : options(worker_options.sim) {
  const std::size_t known_tokens =
      text.tokenizer ? text.tokenizer->size() : text.config.vocab_size.value_or(kDefaultVocabSize);
  facts = {.vocab_size = text.config.vocab_size.value_or(known_tokens),
           .context_tokens = text.config.context_tokens.value_or(kDefaultContextTokens),
           .eos_ids = text.config.eos_ids};
  for (TokenId id = 0; std::cmp_less(id, known_tokens); ++id) {
    const bool special = std::ranges::count(facts.eos_ids, id) > 0 ||
                         (text.tokenizer && text.tokenizer->is_special(id));
    if (!special) ordinary_tokens.push_back(id);
  }
  if (ordinary_tokens.empty()) throw_invalid("the model has only special tokens");
  if (options.script) script.emplace(*options.script, text);
  // With no end token in the model's config, the worker needs one that no reply holds.
  if (facts.eos_ids.empty() && options.reply_tokens) {
    facts.eos_ids.push_back(ordinary_tokens.back());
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
