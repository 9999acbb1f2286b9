#include "llama/api.h"

#include <algorithm>
#include <filesystem>

#include <dlfcn.h>

#include "baton/worker/worker.h"

namespace baton::worker {
namespace llama {
namespace {

namespace fs = std::filesystem;

thread_local std::string errors;

// llama.cpp reports causes only to its log, among hundreds of lines that nobody asked for.
void keep_errors(ggml_log_level level, const char* text, void*) {
  if (level == GGML_LOG_LEVEL_ERROR && errors.size() < 1000) errors += text;
}

// An installed worker has its own copy. Another uses the one that it was built with.
fs::path library_path() {
  std::error_code ignored;
  const fs::path prefix = fs::read_symlink("/proc/self/exe", ignored).parent_path().parent_path();
  const fs::path installed = "/" / prefix / BATON_INSTALLED_LLAMA;
  const fs::path built_with = BATON_LLAMA_LIBRARY;
  return built_with.empty() || fs::exists(installed, ignored) ? installed : built_with;
}

class Library {
 public:
  explicit Library(fs::path path)
      : path_(std::move(path)), handle_(dlopen(path_.c_str(), RTLD_NOW)) {
    if (handle_ == nullptr) {
      throw_invalid(
          "cannot load llama.cpp ({}); ./dev build installs it, and so does baton's package",
          dlerror());
    }
  }

  template <class Function>
  Function* find(const char* name) const {
    void* symbol = dlsym(handle_, name);
    if (symbol == nullptr) throw_invalid("{} has no function {}", path_.string(), name);
    return reinterpret_cast<Function*>(symbol);
  }

  // Our build keeps a plug-in for each kind of CPU beside the library, and ggml picks the best that
  // can run. Another build knows where its own are, or needs none.
  void load_backends() const {
    const auto count = find<decltype(ggml_backend_reg_count)>("ggml_backend_reg_count");
    const auto load =
        find<decltype(ggml_backend_load_all_from_path)>("ggml_backend_load_all_from_path");
    const fs::path folder = path_.parent_path();
    load(fs::exists(folder / "libggml-cpu-x64.so") ? folder.c_str() : nullptr);
    if (count() == 0) throw_invalid("{} found no libggml-cpu that it can load", path_.string());
  }

 private:
  fs::path path_;
  void* handle_;
};

Api open_library() {
  const Library library(library_path());
  Api loaded{};
#define BATON_LOAD(name) loaded.name = library.find<decltype(llama_##name)>("llama_" #name);
  BATON_LLAMA_FUNCTIONS(BATON_LOAD)
#undef BATON_LOAD
  loaded.log_set(keep_errors, nullptr);
  library.load_backends();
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
