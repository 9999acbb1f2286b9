// llama.cpp keeps the cache of running requests in cells of its own. We page it by copying: a
// page's cells are lent to a spare sequence, whose serialized state is the page's content, and
// they are loaded the same way in reverse.

#include "llama/llama_engine.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "page_memory.h"

namespace baton::worker::llama {
namespace {

constexpr llama_seq_id kSpare = 0;

// A page is the size of its state, the state, and zeros.
using StateSize = std::uint64_t;

// The arrays of a llama_batch.
class Batch {
 public:
  // Returns the index of the last token.
  int add(llama_seq_id sequence, std::span<const TokenId> tokens, std::size_t position,
          bool wants_logits) {
    for (const TokenId token : tokens) {
      tokens_.push_back(token);
      positions_.push_back(static_cast<llama_pos>(position++));
      sequences_.push_back(sequence);
      wants_logits_.push_back(0);
    }
    wants_logits_.back() = wants_logits ? 1 : 0;
    return static_cast<int>(tokens_.size()) - 1;
  }

  Result<> decode(llama_context* context) {
    std::vector<std::int32_t> ones(tokens_.size(), 1);
    std::vector<llama_seq_id*> sequence_lists;
    sequence_lists.reserve(sequences_.size());
    for (llama_seq_id& sequence : sequences_) sequence_lists.push_back(&sequence);
    const int status = api().decode(context, {.n_tokens = static_cast<std::int32_t>(tokens_.size()),
                                              .token = tokens_.data(),
                                              .pos = positions_.data(),
                                              .n_seq_id = ones.data(),
                                              .seq_id = sequence_lists.data(),
                                              .logits = wants_logits_.data()});
    if (status != 0)
      return fail(ErrorKind::internal, "llama.cpp failed with {}: {}", status, take_errors());
    return {};
  }

 private:
  std::vector<llama_token> tokens_;
  std::vector<llama_pos> positions_;
  std::vector<llama_seq_id> sequences_;
  std::vector<std::int8_t> wants_logits_;
};

ContextHandle make_context(llama_model& model, const Settings& settings) {
  if (settings.max_running >= api().max_parallel_sequences()) {
    throw_invalid("llama.cpp runs at most {} requests at once", api().max_parallel_sequences() - 1);
  }
  llama_context_params params = api().context_default_params();
  params.n_ctx = settings.capacity_tokens();
  params.n_batch = std::max(settings.chunk_tokens + settings.max_running, settings.page_tokens) + 1;
  params.n_ubatch = std::min(params.n_batch, params.n_ubatch);
  params.n_seq_max = settings.max_running + 1;
  params.n_threads = params.n_threads_batch = static_cast<std::int32_t>(settings.threads);
  params.kv_unified = true;  // lets sequences share cells
  params.type_k = params.type_v = settings.half_precision_cache ? GGML_TYPE_F16 : GGML_TYPE_F32;
  // Fixed, because it decides the layout of a page.
  params.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
  ContextHandle context(api().init_from_model(&model, params), api().free);
  if (!context)
    throw_invalid("llama.cpp cannot make a context of {} tokens: {}", params.n_ctx, take_errors());
  return context;
}

class LlamaEngine final : public Engine {
 public:
  LlamaEngine(llama_model& model, const std::string& identity, const Settings& settings)
      : context_(make_context(model, settings)),
        cells_(api().get_memory(context_.get())),
        vocab_size_(settings.model.vocab_size),
        free_sequences_(settings.max_running),
        memory_({.model = identity,
                 .page_tokens = settings.page_tokens,
                 .page_count = settings.page_count,
                 .components = {{.name = "llama.cpp state",
                                 .page_bytes = measure_page(settings.page_tokens)}}}) {
    std::iota(free_sequences_.begin(), free_sequences_.end(), kSpare + 1);
  }

  const kv::Pool& pool() const override { return memory_.pool(); }

  Result<std::unique_ptr<Session>> open(std::span<const PageId> pages,
                                        std::size_t tokens) override {
    auto session = std::make_unique<LlamaSession>(*this);
    for (std::size_t page = 0; page < pool().pages_for(tokens); ++page) {
      const std::size_t end = std::min((page + 1) * pool().page_tokens, tokens);
      if (!load_page(pages[page], session->sequence, end)) {
        return fail(ErrorKind::internal, "llama.cpp cannot load page {} of the prompt: {}", page,
                    take_errors());
      }
    }
    return session;
  }

  Result<Duration> step(std::span<const Work> work_list) override {
    Batch batch;
    last_indexes_.clear();
    for (const Work& work : work_list) {
      const llama_seq_id sequence = static_cast<LlamaSession&>(work.session).sequence;
      last_indexes_.push_back(
          batch.add(sequence, work.tokens, work.position, work.wants_candidates));
    }
    const Result<> decoded = batch.decode(context_.get());
    if (!decoded) return std::unexpected(decoded.error());
    return Duration::zero();
  }

  void candidates(std::size_t entry, std::vector<Candidate>& out) override {
    const float* logits = api().get_logits_ith(context_.get(), last_indexes_[entry]);
    out.resize(vocab_size_);
    for (std::size_t id = 0; id < vocab_size_; ++id)
      out[id] = {static_cast<TokenId>(id), logits[id]};
  }

 private:
  struct LlamaSession final : Session {
    explicit LlamaSession(LlamaEngine& owner)
        : engine(owner), sequence(owner.free_sequences_.back()) {
      engine.free_sequences_.pop_back();
    }

    ~LlamaSession() override {
      engine.clear(sequence);
      engine.free_sequences_.push_back(sequence);
    }

    Result<> save_page(PageId page, std::size_t begin, std::size_t end) override {
      return engine.save_page(page, sequence, begin, end);
    }

    LlamaEngine& engine;
    llama_seq_id sequence;
  };

  void clear(llama_seq_id sequence) const { api().memory_seq_rm(cells_, sequence, -1, -1); }

  // The state's format is llama.cpp's own affair, so we compute one page and look.
  std::size_t measure_page(std::size_t page_tokens) const {
    Batch batch;
    batch.add(kSpare, std::vector<TokenId>(page_tokens), 0, true);
    value_or_throw(batch.decode(context_.get()));
    const std::size_t state_bytes = api().state_seq_get_size(context_.get(), kSpare);
    clear(kSpare);
    return sizeof(StateSize) + state_bytes;
  }

  std::span<std::uint8_t> content(PageId page) const {
    const kv::Component& component = pool().components.front();
    return {reinterpret_cast<std::uint8_t*>(component.page(page)), component.page_bytes};
  }

  Result<> save_page(PageId page, llama_seq_id sequence, std::size_t begin, std::size_t end) const {
    const auto state = content(page).subspan(sizeof(StateSize));
    api().memory_seq_cp(cells_, sequence, kSpare, static_cast<llama_pos>(begin),
                        static_cast<llama_pos>(end));
    const StateSize size =
        api().state_seq_get_data(context_.get(), state.data(), state.size(), kSpare);
    clear(kSpare);
    if (size == 0)
      return fail(ErrorKind::internal, "llama.cpp cannot save a page: {}", take_errors());
    std::memcpy(content(page).data(), &size, sizeof size);
    std::ranges::fill(state.subspan(size), 0);
    return {};
  }

  // `end` is the position that the page must reach.
  bool load_page(PageId page, llama_seq_id sequence, std::size_t end) const {
    const auto state = content(page).subspan(sizeof(StateSize));
    StateSize size = 0;
    std::memcpy(&size, content(page).data(), sizeof size);
    const bool loaded = size <= state.size() &&
                        api().state_seq_set_data(context_.get(), state.data(), size, kSpare) > 0 &&
                        std::cmp_equal(api().memory_seq_pos_max(cells_, kSpare) + 1, end);
    if (loaded) api().memory_seq_cp(cells_, kSpare, sequence, -1, -1);
    clear(kSpare);
    return loaded;
  }

  ContextHandle context_;
  llama_memory_t cells_;
  std::size_t vocab_size_;
  std::vector<llama_seq_id> free_sequences_;
  std::vector<int> last_indexes_;  // for each entry of the last batch
  PageMemory memory_;
};

}  // namespace

std::unique_ptr<Engine> make_engine(llama_model& model, const std::string& identity,
                                    const Settings& settings) {
  return std::make_unique<LlamaEngine>(model, identity, settings);
}

}  // namespace baton::worker::llama
