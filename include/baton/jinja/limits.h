#pragma once

#include <cstdint>

namespace baton::jinja {

// What one rendering may use. Where a request's Budget is in force, that takes the place of the
// first two.
struct Limits {
  // A step is one expression, one item or character visited, or a few dozen bytes copied.
  std::int64_t max_steps = 4'000'000'000;
  // The memory held at one time by the output and by the strings, lists and dicts built on the way.
  std::int64_t max_bytes = std::int64_t{1} << 30;
  // Blocks, expressions and calls open at one time. This is what bounds the stack.
  int max_depth = 2000;
  // `append` and `pop` on a list that a namespace keeps. `transformers` refuses them, but templates
  // that were written for llama.cpp have them.
  bool changes_kept_lists = false;
};

}  // namespace baton::jinja
