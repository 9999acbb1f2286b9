#pragma once

#include <algorithm>
#include <deque>

#include "baton/chat/model.h"
#include "baton/server/config.h"

#include "metrics.h"

namespace baton::server {

struct ServedModel {
  ServedModel(const ModelEntry& entry, const std::filesystem::path& model_dir)
      : name(entry.name),
        text(model_dir, entry.prompts),
        fleet(entry.fleet, text.config().context_tokens) {}

  std::string name;
  chat::Model text;
  fleet::Fleet fleet;
};

// What every handler shares. All of it may be used from any thread.
struct Context {
  Context(Config settings, std::size_t prepare_threads)
      : config(std::move(settings)), preparation("prepare", prepare_threads) {}

  bool ready() const {
    return std::ranges::any_of(models,
                               [](const ServedModel& model) { return model.fleet.ready(); });
  }

  std::vector<std::string_view> model_names() const {
    std::vector<std::string_view> names;
    names.reserve(models.size());
    for (const ServedModel& model : models) names.emplace_back(model.name);
    return names;
  }

  const Config config;
  std::deque<ServedModel> models;
  Metrics metrics;
  net::ThreadPool preparation;  // last, so that its jobs end before the models go
};

}  // namespace baton::server
