#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "piece_sink.h"
#include "scan_rules.h"
#include "window_scan.h"

namespace baton::tokenizer {

// Splits a text as a known pattern would, in linear time and without a regex engine.
class Scanner {
 public:
  // `scan_window` speeds up ASCII text, and may be null.
  explicit Scanner(const ScanRules& rules, WindowScan scan_window = fastest_window_scan());

  void split(std::string_view text, PieceSink& out) const;

 private:
  ScanRules rules_;
  WindowScan scan_window_;
  std::vector<std::uint8_t> roles_;  // by code point: the classes of the pattern that hold it
};

}  // namespace baton::tokenizer
