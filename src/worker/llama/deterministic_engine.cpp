// llama.cpp's rounding depends on three things besides the tokens. Here the position decides each:
//
// - The cells, since attention sums in their order. A request has a context to itself, in which a
//   token's cell is its position.
// - The batch's size, which picks the matrix kernels. A batch is one page of one prompt, or one
//   generated token.
// - The context's size, since a full one takes other kernels too. It is the next power of two.

#include <algorithm>
#include <bit>

#include "llama/context.h"
#include "llama/llama_engine.h"

namespace baton::worker::llama {
namespace {

constexpr llama_seq_id kSequence = Context::kFirstSequence;
constexpr std::size_t kMinCells = 256;  // llama.cpp rounds up to this anyway

std::size_t cells_for(std::size_t tokens) {
  return std::max(kMinCells, std::bit_ceil(tokens));
}

class DeterministicEngine final : public Engine {
 public:
  DeterministicEngine(llama_model& model, const std::string& identity, const Settings& settings)
      : model_(model),
        settings_(settings),
        pool_(value_or_throw(make_context(settings.page_tokens)).allocate_pool(identity)) {}

  std::span<const kv::Pool> pools() const override { return {&pool_, 1}; }

  Result<std::unique_ptr<Session>> open(std::span<const PageId> pages,
                                        std::size_t tokens) override {
    auto context = make_context(tokens);
    if (!context) return std::unexpected(context.error());
    const Result<> loaded = context->load_pages(pool_, pages, kSequence, tokens);
    if (!loaded) return std::unexpected(loaded.error());
    return std::make_unique<PrivateSession>(pool_, std::move(*context));
  }

  Result<Duration> step(std::span<const Work> work_list) override {
    sessions_.clear();
    for (const Work& work : work_list) {
      sessions_.push_back(&static_cast<PrivateSession&>(work.session));
      const Result<> computed = compute(*sessions_.back(), work);
      if (!computed) return std::unexpected(computed.error());
    }
    return Duration::zero();
  }

  void candidates(std::size_t entry, std::vector<Candidate>& out) override {
    sessions_[entry]->context.read_logits(sessions_[entry]->last_index, out);
  }

 private:
  struct PrivateSession final : Session {
    PrivateSession(const kv::Pool& pages, Context own) : pool(pages), context(std::move(own)) {}

    Result<> save_page(PageId page, std::size_t begin, std::size_t end) override {
      return context.save_page(pool, page, kSequence, begin, end);
    }

    const kv::Pool& pool;
    Context context;
    int last_index = 0;  // in its last batch
  };

  Result<Context> make_context(std::size_t tokens) const {
    return Context::make(
        model_, settings_,
        {.cells = cells_for(tokens), .batch_tokens = settings_.page_tokens, .sequences = 1});
  }

  // The scheduler starts a prompt's work at the start of a page.
  Result<> compute(PrivateSession& session, const Work& work) const {
    const std::size_t end = work.position + work.tokens.size();
    for (std::size_t at = work.position; at < end; at += settings_.page_tokens) {
      const std::size_t count = std::min(settings_.page_tokens, end - at);
      if (auto grown = grow(session.context, at, at + count); !grown) return grown;
      Batch batch;
      session.last_index = batch.add(kSequence, work.tokens.subspan(at - work.position, count), at,
                                     work.wants_candidates && at + count == end);
      if (auto decoded = session.context.decode(batch); !decoded) return decoded;
    }
    return {};
  }

  Result<> grow(Context& context, std::size_t tokens, std::size_t new_tokens) const {
    if (cells_for(new_tokens) == cells_for(tokens)) return {};
    auto larger = make_context(new_tokens);
    if (!larger) return std::unexpected(larger.error());
    if (tokens > 0) {
      if (auto copied = context.copy_to(*larger, kSequence); !copied) return copied;
    }
    context = std::move(*larger);
    return {};
  }

  llama_model& model_;
  const Settings& settings_;
  kv::Pool pool_;
  std::vector<PrivateSession*> sessions_;  // for each entry of the last step
};

}  // namespace

std::unique_ptr<Engine> make_deterministic_engine(llama_model& model, const std::string& identity,
                                                  const Settings& settings) {
  return std::make_unique<DeterministicEngine>(model, identity, settings);
}

}  // namespace baton::worker::llama
