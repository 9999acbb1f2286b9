#pragma once

#include <string>
#include <vector>

#include "baton/api/protocol.h"
#include "baton/chat/prompt_options.h"
#include "baton/fleet/fleet.h"
#include "baton/hub/hub.h"
#include "baton/net/http_exchange.h"

namespace baton::server {

struct ModelEntry {
  std::string name;
  hub::ModelSource source;
  chat::PromptOptions prompts;
  fleet::FleetConfig fleet;
  engines::Mode mode = engines::Mode::tokens;
  api::ReasoningField reasoning_field = api::ReasoningField::both;
  bool seeded_to_deterministic = true;
  bool lower_priority_first = false;
};

// How long a worker may take.
struct Timeouts {
  Duration connect = std::chrono::seconds(5);
  Duration first_token = std::chrono::minutes(10);
  Duration between_tokens = std::chrono::minutes(5);
};

struct Config {
  net::Address listen{"127.0.0.1", 8000};
  net::Address admin_listen{"127.0.0.1", 8001};
  std::optional<std::size_t> io_threads;       // by default, from the number of cores
  std::optional<std::size_t> prepare_threads;  // likewise
  bool log_requests = false;
  net::HttpLimits http;
  Timeouts timeouts;
  std::vector<ModelEntry> models;

  // An error names the file, the line and what is allowed there.
  static Result<Config> load(const std::string& path);
};

}  // namespace baton::server
