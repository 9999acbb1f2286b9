#pragma once

#include "config_source.h"

namespace baton::cli {

struct ServeOptions {
  ConfigSource source{.waits_for_workers = true};
  bool logs_json = false;
  bool logs_requests = false;
  bool watches = false;  // reloads when a file that the config was read from changes
};

// Serves until it is told to stop. SIGHUP reloads, SIGTERM drains, and SIGINT stops at once.
void run_serve(ServeOptions& options);

// Has a running `serve` reload, and throws a Failure unless it did.
void run_reload(pid_t process);

}  // namespace baton::cli
