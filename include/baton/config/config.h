#pragma once

#include <string>
#include <vector>

#include "baton/api/protocol.h"
#include "baton/chat/prompt_options.h"
#include "baton/dispatch/order.h"
#include "baton/fleet/fleet.h"
#include "baton/hub/hub.h"
#include "baton/limits/sharing.h"
#include "baton/net/http_exchange.h"
#include "baton/otlp/settings.h"
#include "baton/sizing/recorder.h"
#include "baton/store/store.h"

namespace baton::config {

struct ModelEntry {
  std::string name;
  std::vector<std::string> aliases;  // in which * stands for any text
  hub::ModelSource source;
  generation::Task task = generation::Task::generate;
  std::optional<hub::ModelSource> client_tokenizer;
  chat::PromptOptions prompts;
  fleet::FleetConfig fleet;
  replay::Targets targets;
  engines::Mode mode = engines::Mode::tokens;
  api::ReasoningField reasoning_field = api::ReasoningField::both;
  bool seeded_to_deterministic = true;
  std::optional<bool> lower_priority_first;  // by default, from the workers' engines
  bool allow_media_urls = false;
  std::uint64_t max_image_pixels = std::uint64_t{8192} * 8192;
  bool has_other_routers = false;
};

struct Timeouts : dispatch::Timeouts {
  Duration probe = std::chrono::seconds(30);  // SGLang's can take 20 s behind a long prefill
  Duration keep_alive = std::chrono::seconds(15);
  // These two count from SIGTERM. The second fits into systemd's 90 s.
  Duration grace = std::chrono::seconds(5);
  Duration drain = std::chrono::seconds(80);
};

// Each counts choices, of which most requests have one.
struct LoadLimits {
  std::size_t concurrency = 32768;
  std::size_t queue = 32768;

  bool operator==(const LoadLimits&) const = default;
};

struct TenantEntry {
  std::string name;
  std::vector<std::string> keys;
  double weight = 1;
  limits::Limits limits;
  std::int64_t max_priority = 0;  // with higher running first
  bool own_cache = true;
};

struct Config {
  net::Address listen{"127.0.0.1", 8000};
  net::Address admin_listen{"127.0.0.1", 8001};
  std::optional<net::Address> metrics_listen;
  std::optional<std::size_t> io_threads;       // by default, from the number of cores
  std::optional<std::size_t> prepare_threads;  // likewise
  bool log_requests = false;
  otlp::Setup tracing;
  std::optional<sizing::RecordSettings> record;
  std::vector<std::string> cors_origins;  // in lower case; "*" stands for all
  net::TlsContext tls;
  net::TlsContext admin_tls;
  std::vector<std::string> admin_keys;
  std::vector<TenantEntry> tenants;  // with none, no key is needed
  std::optional<limits::SharingSettings> shared_limits;
  std::optional<store::Settings> store;
  net::HttpLimits http;
  LoadLimits capacity;
  Timeouts timeouts;
  dispatch::Retries retries;
  std::vector<ModelEntry> models;
  std::filesystem::path directory;  // that its paths are relative to

  // An error names the file, the line and what is allowed there.
  static Result<Config> load(const std::string& path);
  // For a text with no file. Errors call it `name`.
  static Result<Config> parse(const std::string& text, const std::string& name);
};

}  // namespace baton::config
