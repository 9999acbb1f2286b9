#pragma once

#include <array>
#include <atomic>
#include <string_view>

namespace baton::models {

// In passthrough SGLang and vLLM render a chat themselves. Our ids stand for theirs only while they
// count as many tokens in a prompt as we do. Safe to use from many threads.
class RenderingCheck {
 public:
  // Tools are where renderers differ most, so chats that have them are judged apart.
  bool agrees(bool has_tools) const { return agrees_.at(has_tools ? 1 : 0); }
  void compare(std::string_view model, bool has_tools, std::size_t ours, std::size_t theirs);

 private:
  std::array<std::atomic<bool>, 2> agrees_{};
  std::atomic<bool> warned_ = false;
};

}  // namespace baton::models
