#pragma once

#include <memory>
#include <string>

#include <llama.h>

namespace baton::worker::llama {

// llama.cpp's functions that we call, without their prefix `llama_`.
#define BATON_LLAMA_FUNCTIONS(X) \
  X(backend_init)                \
  X(context_default_params)      \
  X(decode)                      \
  X(free)                        \
  X(get_logits_ith)              \
  X(get_memory)                  \
  X(init_from_model)             \
  X(log_set)                     \
  X(max_parallel_sequences)      \
  X(memory_seq_cp)               \
  X(memory_seq_pos_max)          \
  X(memory_seq_rm)               \
  X(model_default_params)        \
  X(model_free)                  \
  X(model_get_vocab)             \
  X(model_is_hybrid)             \
  X(model_is_recurrent)          \
  X(model_load_from_file)        \
  X(model_n_ctx_train)           \
  X(model_n_swa)                 \
  X(print_system_info)           \
  X(state_seq_get_data)          \
  X(state_seq_get_size)          \
  X(state_seq_set_data)          \
  X(vocab_eos)                   \
  X(vocab_eot)                   \
  X(vocab_n_tokens)

struct Api {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a member's name.
#define BATON_DECLARE(name) decltype(&llama_##name) name;
  BATON_LLAMA_FUNCTIONS(BATON_DECLARE)
#undef BATON_DECLARE
};

// Opens the library on the first call. Throws a Failure if it cannot.
const Api& api();

// The errors that llama.cpp has logged on this thread since the last call.
std::string take_errors();

using ModelHandle = std::unique_ptr<llama_model, decltype(Api::model_free)>;
using ContextHandle = std::unique_ptr<llama_context, decltype(Api::free)>;

}  // namespace baton::worker::llama
