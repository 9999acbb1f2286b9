#include "llama/context.h"

#include <algorithm>
#include <cstring>

namespace baton::worker::llama {
namespace {

constexpr llama_seq_id kSpare = 0;

// A page is the size of its state, the state, and zeros.
using StateSize = std::uint64_t;

std::span<std::uint8_t> content(const kv::Pool& pool, PageId page) {
  const std::size_t page_bytes = pool.layout().planes.front().page_stride;
  std::byte* start = kv::to_pointer(pool.memory().address()) + page * page_bytes;
  return {reinterpret_cast<std::uint8_t*>(start), page_bytes};
}

}  // namespace

int Batch::add(llama_seq_id sequence, std::span<const TokenId> more, std::size_t position,
               bool logits_for_last) {
  for (const TokenId token : more) {
    tokens.push_back(token);
    positions.push_back(static_cast<llama_pos>(position++));
    sequences.push_back(sequence);
    wants_logits.push_back(0);
  }
  wants_logits.back() = logits_for_last ? 1 : 0;
  return static_cast<int>(tokens.size()) - 1;
}

Result<Context> Context::make(llama_model& model, const Settings& settings, Size size) {
  llama_context_params params = api().context_default_params();
  params.n_ctx = size.cells;
  params.n_batch = std::max(size.batch_tokens, settings.page_tokens) + 1;
  params.n_ubatch = std::min(params.n_batch, params.n_ubatch);
  params.n_seq_max = kFirstSequence + size.sequences;
  params.n_threads = params.n_threads_batch = static_cast<std::int32_t>(settings.threads);
  params.kv_unified = true;  // lets sequences share cells
  params.type_k = params.type_v = settings.half_precision_cache ? GGML_TYPE_F16 : GGML_TYPE_F32;
  // Fixed, because it decides the layout of a page.
  params.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
  ContextHandle handle(api().init_from_model(&model, params), api().free);
  if (!handle) {
    return fail(ErrorKind::internal, "llama.cpp cannot make a context of {} tokens: {}", size.cells,
                take_errors());
  }
  return Context(std::move(handle), settings);
}

Context::Context(ContextHandle handle, const Settings& settings)
    : handle_(std::move(handle)), cells_(api().get_memory(handle_.get())), settings_(&settings) {}

// The state's format is llama.cpp's own affair, so we compute one page and look.
kv::Pool Context::allocate_pool(const std::string& identity) {
  Batch batch;
  batch.add(kSpare, std::vector<TokenId>(settings_->page_tokens), 0, true);
  value_or_throw(decode(batch));
  const std::size_t state_bytes = api().state_seq_get_size(handle_.get(), kSpare);
  clear(kSpare);
  const std::size_t page_bytes = sizeof(StateSize) + state_bytes;
  return kv::Pool::allocate(
      {.model = identity,
       .format = settings_->kv_type,
       .page_tokens = settings_->page_tokens,
       .page_count = settings_->page_count,
       .whole_pages = true,
       .planes = {{.name = "state", .row_bytes = page_bytes, .page_stride = page_bytes}}});
}

Result<> Context::decode(Batch& batch) {
  std::vector<std::int32_t> ones(batch.tokens.size(), 1);
  std::vector<llama_seq_id*> sequence_lists;
  sequence_lists.reserve(batch.sequences.size());
  for (llama_seq_id& sequence : batch.sequences) sequence_lists.push_back(&sequence);
  const int status =
      api().decode(handle_.get(), {.n_tokens = static_cast<std::int32_t>(batch.tokens.size()),
                                   .token = batch.tokens.data(),
                                   .pos = batch.positions.data(),
                                   .n_seq_id = ones.data(),
                                   .seq_id = sequence_lists.data(),
                                   .logits = batch.wants_logits.data()});
  if (status != 0)
    return fail(ErrorKind::internal, "llama.cpp failed with {}: {}", status, take_errors());
  return {};
}

void Context::read_logits(int index, std::vector<Candidate>& out) const {
  const float* logits = api().get_logits_ith(handle_.get(), index);
  out.resize(settings_->model.vocab_size);
  for (std::size_t id = 0; id < out.size(); ++id) out[id] = {static_cast<TokenId>(id), logits[id]};
}

void Context::clear(llama_seq_id sequence) {
  api().memory_seq_rm(cells_, sequence, -1, -1);
}

Result<> Context::save_page(const kv::Pool& pool, PageId page, llama_seq_id sequence,
                            std::size_t begin, std::size_t end) {
  const auto state = content(pool, page).subspan(sizeof(StateSize));
  api().memory_seq_cp(cells_, sequence, kSpare, static_cast<llama_pos>(begin),
                      static_cast<llama_pos>(end));
  const StateSize size =
      api().state_seq_get_data(handle_.get(), state.data(), state.size(), kSpare);
  clear(kSpare);
  if (size == 0)
    return fail(ErrorKind::internal, "llama.cpp cannot save a page: {}", take_errors());
  std::memcpy(content(pool, page).data(), &size, sizeof size);
  std::ranges::fill(state.subspan(size), 0);
  return {};
}

Result<> Context::load_pages(const kv::Pool& pool, std::span<const PageId> pages,
                             llama_seq_id sequence, std::size_t tokens) {
  for (std::size_t page = 0; page < settings_->pages_for(tokens); ++page) {
    const std::size_t end = std::min((page + 1) * settings_->page_tokens, tokens);
    if (!load_page(content(pool, pages[page]), sequence, end)) {
      return fail(ErrorKind::internal, "llama.cpp cannot load page {} of the prompt: {}", page,
                  take_errors());
    }
  }
  return {};
}

// `end` is the position that the page must reach.
bool Context::load_page(std::span<const std::uint8_t> page, llama_seq_id sequence,
                        std::size_t end) {
  const auto state = page.subspan(sizeof(StateSize));
  StateSize size = 0;
  std::memcpy(&size, page.data(), sizeof size);
  const bool loaded = size <= state.size() &&
                      api().state_seq_set_data(handle_.get(), state.data(), size, kSpare) > 0 &&
                      std::cmp_equal(api().memory_seq_pos_max(cells_, kSpare) + 1, end);
  if (loaded) api().memory_seq_cp(cells_, kSpare, sequence, -1, -1);
  clear(kSpare);
  return loaded;
}

Result<> Context::copy_to(Context& other, llama_seq_id sequence) const {
  std::vector<std::uint8_t> state(api().state_seq_get_size(handle_.get(), sequence));
  if (api().state_seq_get_data(handle_.get(), state.data(), state.size(), sequence) == 0 ||
      api().state_seq_set_data(other.handle_.get(), state.data(), state.size(), sequence) == 0) {
    return fail(ErrorKind::internal, "llama.cpp cannot copy a cache: {}", take_errors());
  }
  return {};
}

}  // namespace baton::worker::llama
