#pragma once

#include <cstdlib>

#include <dlfcn.h>

#include "standin/controls.h"

namespace baton::kv::test {

// Null in a build without the stand-in.
template <class Function>
Function* standin_function(const char* name) {
  const char* path = std::getenv("BATON_CUDA_LIBRARY");
  void* standin = path != nullptr ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : nullptr;
  return standin != nullptr ? reinterpret_cast<Function*>(dlsym(standin, name)) : nullptr;
}

}  // namespace baton::kv::test

#define STANDIN(name) standin_function<decltype(standin_##name)>("standin_" #name)
