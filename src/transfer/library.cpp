#include "library.h"

#include <cstdlib>

#include <dlfcn.h>

#include "baton/transfer/error.h"

namespace baton::kv {

Library::Library(const char* variable, const char* usual_name, const char* requirement)
    : advice_(std::string(". ") + requirement + "; " + variable + " can name its file") {
  const char* path = std::getenv(variable);
  handle_ = dlopen(path != nullptr ? path : usual_name, RTLD_NOW | RTLD_LOCAL);
  if (handle_ == nullptr) throw TransferError(dlerror() + advice_);
}

void* Library::find_symbol(const char* name) const {
  void* symbol = dlsym(handle_, name);
  if (symbol == nullptr) throw TransferError(dlerror() + advice_);
  return symbol;
}

}  // namespace baton::kv
