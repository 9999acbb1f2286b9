#pragma once

#include <algorithm>
#include <deque>

#include "baton/chat/model.h"
#include "baton/server/config.h"

#include "metrics.h"
#include "recent_requests.h"
#include "rendering_check.h"

namespace baton::server {

struct ServedModel {
  ServedModel(const ModelEntry& entry, const std::filesystem::path& model_dir)
      : settings(entry),
        text(model_dir, entry.prompts),
        fleet(entry.fleet, {entry.name, text.config().model_type, text.config().context_tokens}) {}

  const ModelEntry settings;
  chat::Model text;
  fleet::Fleet fleet;
  RenderingCheck rendering;
};

// What every handler shares. All of it may be used from any thread.
struct Context {
  Context(Config settings, std::size_t prepare_threads)
      : config(std::move(settings)), preparation("prepare", prepare_threads) {}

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
  Metrics metrics;
  RecentRequests recent;
  net::ThreadPool preparation;  // last, so that its jobs end before the models go
};

}  // namespace baton::server
