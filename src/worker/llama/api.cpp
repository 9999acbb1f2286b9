#include "llama/api.h"

#include <algorithm>

#include <dlfcn.h>

#include "baton/worker/worker.h"

namespace baton::worker {
namespace llama {
namespace {

thread_local std::string errors;

// llama.cpp reports causes only to its log, among hundreds of lines that nobody asked for.
void keep_errors(ggml_log_level level, const char* text, void*) {
  if (level == GGML_LOG_LEVEL_ERROR && errors.size() < 1000) errors += text;
}

template <class Function>
void find_symbol(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  if (function == nullptr) throw_invalid("{} has no function {}", BATON_LLAMA_LIBRARY, name);
}

Api open_library() {
  void* library = dlopen(BATON_LLAMA_LIBRARY, RTLD_NOW);
  if (library == nullptr)
    throw_invalid("cannot load llama.cpp ({}); ./dev build installs it", dlerror());
  Api loaded{};
#define BATON_LOAD(name) find_symbol(library, "llama_" #name, loaded.name);
  BATON_LLAMA_FUNCTIONS(BATON_LOAD)
#undef BATON_LOAD
  loaded.log_set(keep_errors, nullptr);

  // Some builds keep their CPU and GPU code in plug-ins. For the others this finds nothing.
  decltype(&ggml_backend_load_all) load_backends = nullptr;
  find_symbol(library, "ggml_backend_load_all", load_backends);
  load_backends();
  loaded.backend_init();
  return loaded;
}

}  // namespace

const Api& api() {
  static const Api instance = open_library();
  return instance;
}

std::string take_errors() {
  std::string text = std::exchange(errors, {});
  while (text.ends_with('\n')) text.pop_back();
  std::ranges::replace(text, '\n', ';');
  return text;
}

}  // namespace llama

std::optional<std::string> why_no_llama() {
  const auto opened = catching([] { llama::api(); });
  return opened ? std::nullopt : std::optional(opened.error().message);
}

}  // namespace baton::worker
