#pragma once

#include <string_view>

#include "piece_sink.h"
#include "scan_rules.h"

namespace baton::tokenizer {

// Splits the front of `text`, which starts a piece, 64 bytes at a time. Returns where it stopped:
// at the start of a piece that is too long, is near the end, or may reach beyond ASCII.
using WindowScan = std::size_t (*)(const ScanRules& rules, std::string_view text, PieceSink& out);

// Null if this CPU lacks the instructions.
WindowScan fastest_window_scan();

}  // namespace baton::tokenizer
