#pragma once

#include "config_source.h"

namespace baton::cli {

struct CheckOptions {
  ConfigSource source;
  bool is_offline = false;
  bool is_strict = false;
};

// Prints a report, and throws a Failure unless the config would serve.
void run_check(CheckOptions& options);

}  // namespace baton::cli
