#include "progress_bar.h"

#include <algorithm>
#include <cstdio>

#include <fmt/core.h>
#include <unistd.h>

namespace baton::hub {

ProgressBar::ProgressBar(std::string label)
    : label_(std::move(label)), on_terminal_(isatty(STDERR_FILENO) == 1) {}

ProgressBar::~ProgressBar() {
  if (on_terminal_ && shown_percent_ >= 0) std::fputc('\n', stderr);
}

void ProgressBar::update(std::uint64_t received, std::uint64_t total) {
  constexpr std::uint64_t kSmallFileBytes = 1 << 20;  // also leaves out redirects and error pages
  constexpr int kWidth = 25;
  if (total < kSmallFileBytes) return;

  int percent = static_cast<int>(std::min(received, total) * 100 / total);
  if (!on_terminal_) percent -= percent % 25;
  if (percent == shown_percent_) return;
  shown_percent_ = percent;
  fmt::print(stderr, "{}{:<20} [{:<{}}] {:3}% of {:.1f} MB{}", on_terminal_ ? "\r" : "", label_,
             std::string(percent * kWidth / 100, '#'), kWidth, percent,
             static_cast<double>(total) / 1e6, on_terminal_ ? "" : "\n");
}

}  // namespace baton::hub
