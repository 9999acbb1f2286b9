// Built in place of this folder's other files when CMake finds no llama.cpp.

#include "engine.h"

namespace baton::worker {

std::optional<std::string> why_no_llama() {
  return "this build has no llama.cpp. Run ./dev build, or install llama.cpp where CMake finds it";
}

std::unique_ptr<Model> load_llama_model(const Options&, const ModelText&) {
  throw_invalid("{}", *why_no_llama());
}

}  // namespace baton::worker
