#pragma once

#include "engine.h"
#include "llama/api.h"

namespace baton::worker::llama {

// The arrays of a llama_batch.
struct Batch {
  // Returns the index of the last token.
  int add(llama_seq_id sequence, std::span<const TokenId> more, std::size_t position,
          bool logits_for_last);

  std::vector<llama_token> tokens;
  std::vector<llama_pos> positions;
  std::vector<llama_seq_id> sequences;
  std::vector<std::int8_t> wants_logits;
};

// llama.cpp keeps the cache of running requests in a context's cells. We page it by copying: a
// page's cells are lent to a spare sequence, whose serialized state is the page's content, and
// they are loaded the same way in reverse.
class Context {
 public:
  static constexpr llama_seq_id kFirstSequence = 1;

  struct Size {
    std::size_t cells;
    std::size_t batch_tokens;
    std::size_t sequences;
  };

  static Result<Context> make(llama_model& model, const Settings& settings, Size size);

  // The pool that holds this model's pages. The context must be empty.
  // Throws a Failure.
  kv::Pool allocate_pool(const std::string& identity);

  Result<> decode(Batch& batch);
  // `index` is a token's in the last batch.
  void read_logits(int index, std::vector<Candidate>& out) const;
  void clear(llama_seq_id sequence);

  Result<> save_page(const kv::Pool& pool, PageId page, llama_seq_id sequence, std::size_t begin,
                     std::size_t end);
  Result<> load_pages(const kv::Pool& pool, std::span<const PageId> pages, llama_seq_id sequence,
                      std::size_t tokens);
  Result<> copy_to(Context& other, llama_seq_id sequence) const;

 private:
  Context(ContextHandle handle, const Settings& settings);

  bool load_page(std::span<const std::uint8_t> page, llama_seq_id sequence, std::size_t end);

  ContextHandle handle_;
  llama_memory_t cells_;
  const Settings* settings_;
};

}  // namespace baton::worker::llama
