// All of a rank's requests share one context, and a step is one batch.

#include <numeric>

#include "llama/context.h"
#include "llama/llama_engine.h"

namespace baton::worker::llama {
namespace {

Context make_context(llama_model& model, const Settings& settings) {
  if (settings.max_running >= api().max_parallel_sequences()) {
    throw_invalid("llama.cpp runs at most {} requests at once", api().max_parallel_sequences() - 1);
  }
  auto context = Context::make(model, settings,
                               {.cells = settings.capacity_tokens(),
                                .batch_tokens = settings.chunk_tokens + settings.max_running,
                                .sequences = settings.max_running});
  // At the start, the cause is the options.
  if (!context) throw_invalid("{}", context.error().message);
  return std::move(*context);
}

class BatchingEngine final : public Engine {
 public:
  BatchingEngine(llama_model& model, const std::string& identity, const Settings& settings)
      : context_(make_context(model, settings)),
        free_sequences_(settings.max_running),
        pool_(context_.allocate_pool(identity)) {
    std::iota(free_sequences_.begin(), free_sequences_.end(), Context::kFirstSequence);
  }

  std::span<const kv::Pool> pools() const override { return {&pool_, 1}; }

  Result<std::unique_ptr<Session>> open(std::span<const PageId> pages,
                                        std::size_t tokens) override {
    auto session = std::make_unique<SharedSession>(*this);
    const Result<> loaded = context_.load_pages(pool_, pages, session->sequence, tokens);
    if (!loaded) return std::unexpected(loaded.error());
    return session;
  }

  Result<Duration> step(std::span<const Work> work_list) override {
    Batch batch;
    last_indexes_.clear();
    for (const Work& work : work_list) {
      const llama_seq_id sequence = static_cast<SharedSession&>(work.session).sequence;
      last_indexes_.push_back(
          batch.add(sequence, work.tokens, work.position, work.wants_candidates));
    }
    const Result<> decoded = context_.decode(batch);
    if (!decoded) return std::unexpected(decoded.error());
    return Duration::zero();
  }

  void candidates(std::size_t entry, std::vector<Candidate>& out) override {
    context_.read_logits(last_indexes_[entry], out);
  }

 private:
  struct SharedSession final : Session {
    explicit SharedSession(BatchingEngine& owner)
        : engine(owner), sequence(owner.free_sequences_.back()) {
      engine.free_sequences_.pop_back();
    }

    ~SharedSession() override {
      engine.context_.clear(sequence);
      engine.free_sequences_.push_back(sequence);
    }

    Result<> save_page(PageId page, std::size_t begin, std::size_t end) override {
      return engine.context_.save_page(engine.pool_, page, sequence, begin, end);
    }

    BatchingEngine& engine;
    llama_seq_id sequence;
  };

  Context context_;
  std::vector<llama_seq_id> free_sequences_;
  std::vector<int> last_indexes_;  // for each entry of the last batch
  kv::Pool pool_;
};

}  // namespace

std::unique_ptr<Engine> make_batching_engine(llama_model& model, const std::string& identity,
                                             const Settings& settings) {
  return std::make_unique<BatchingEngine>(model, identity, settings);
}

}  // namespace baton::worker::llama
