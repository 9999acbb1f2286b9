#pragma once

#include <cstddef>
#include <string_view>

namespace baton::generation {

enum class FinishReason { stop, length };

constexpr std::string_view to_string(FinishReason reason) {
  return reason == FinishReason::stop ? "stop" : "length";
}

struct Usage {
  std::size_t prompt_tokens = 0;
  std::size_t cached_tokens = 0;  // of the prompt, those that prefill did not have to compute
  std::size_t completion_tokens = 0;
};

}  // namespace baton::generation
