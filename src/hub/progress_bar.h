#pragma once

#include <cstdint>
#include <string>

namespace baton::hub {

// Shows a download on stderr: redrawn in place on a terminal, and a line a quarter elsewhere.
class ProgressBar {
 public:
  explicit ProgressBar(std::string label);
  ~ProgressBar();

  void update(std::uint64_t received, std::uint64_t total);

 private:
  std::string label_;
  bool on_terminal_;
  int shown_percent_ = -1;
};

}  // namespace baton::hub
