#pragma once

#include <string>

// Versioned names are macros in cuda.h, so they are expanded before they are quoted.
#define BATON_QUOTE(name) #name
#define BATON_SYMBOL(name) BATON_QUOTE(name)
// NOLINTBEGIN(bugprone-macro-parentheses): `name` is declared here.
#define BATON_FUNCTION(name) \
  decltype(&::name) name = library.find<decltype(&::name)>(BATON_SYMBOL(name));
// NOLINTEND(bugprone-macro-parentheses)

namespace baton::kv {

// A shared library that stays loaded. Throws a TransferError if it or a symbol is missing.
class Library {
 public:
  // The environment's `variable` names its file, or else the loader looks for `usual_name`.
  // `requirement` is a sentence for errors.
  Library(const char* variable, const char* usual_name, const char* requirement);

  template <class Function>
  Function find(const char* name) const {
    return reinterpret_cast<Function>(find_symbol(name));
  }

 private:
  void* find_symbol(const char* name) const;

  std::string advice_;
  void* handle_;
};

}  // namespace baton::kv
