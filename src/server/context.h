#pragma once

#include <algorithm>
#include <deque>

#include "baton/chat/model.h"
#include "baton/net/gate.h"
#include "baton/server/config.h"

#include "access.h"
#include "metrics.h"
#include "preparation.h"
#include "recent_requests.h"
#include "recovery.h"
#include "rendering_check.h"

namespace baton::server {

struct ServedModel {
  // The budget for retries gains these.
  static constexpr double kRetriesPerSecond = 10;
  static constexpr double kRetriesPerChoice = 0.2;

  ServedModel(const ModelEntry& entry, const std::filesystem::path& model_dir, const Config& config)
      : settings(entry),
        text(model_dir, entry.prompts),
        fleet(entry.fleet, {config.timeouts.connect, config.timeouts.probe},
              {entry.name, text.config().model_type, text.config().context_tokens}),
        retry_budget(static_cast<double>(config.retries.budget), kRetriesPerSecond) {}

  const ModelEntry settings;
  chat::Model text;
  fleet::Fleet fleet;
  RenderingCheck rendering;
  TokenBucket retry_budget;
};

// What every handler shares. All of it may be used from any thread.
struct Context {
  Context(Config settings, std::size_t prepare_threads)
      : config(std::move(settings)), preparation(prepare_threads) {}

  bool ready() const {
    return std::ranges::any_of(
        models, [](const ServedModel& model) { return model.fleet.roster()->ready; });
  }

  std::vector<std::string_view> model_names() const {
    std::vector<std::string_view> names;
    names.reserve(models.size());
    for (const ServedModel& model : models) names.emplace_back(model.settings.name);
    return names;
  }

  const Config config;
  std::deque<ServedModel> models;
  Access access{config};
  Allowance admitted{config.capacity.concurrency + config.capacity.queue};
  net::Gate slots{config.capacity.concurrency};
  Quarantine quarantine;
  Metrics metrics;
  RecentRequests recent;
  Preparation preparation;  // last, so that its jobs end before the models go
};

}  // namespace baton::server
