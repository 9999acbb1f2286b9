#include "context.h"

#include <algorithm>

#include "baton/base/cores.h"

namespace baton::server {

Commons::Commons(const Config& config)
    : admitted(config.capacity.concurrency + config.capacity.queue),
      slots(config.capacity.concurrency),
      preparation(config.prepare_threads.value_or(usable_cores())) {}

Context::Context(Config settings, Commons& lasting, const Context* earlier)
    : config(std::move(settings)),
      commons(lasting),
      access(config, earlier != nullptr ? &earlier->access : nullptr) {
  std::map<std::string_view, const ServedModel*> namesakes;
  if (earlier != nullptr) {
    for (const ServedModel& model : earlier->models) namesakes[model.settings.name] = &model;
  }
  for (const ModelEntry& entry : config.models) {
    const auto loaded =
        catching([&] { models.emplace_back(entry, config.retries, namesakes[entry.name]); });
    if (loaded) continue;
    // A download may work the next time.
    const bool may_pass = loaded.error().kind == ErrorKind::unavailable;
    throw Failure({may_pass ? ErrorKind::unavailable : ErrorKind::invalid,
                   fmt::format("model '{}': {}", entry.name, loaded.error().message)});
  }
}

void Context::configure_fleets() {
  for (ServedModel& model : models) {
    const generation::ModelConfig& files = model.text.config();
    model.fleet.configure(model.settings.fleet,
                          {.model = {model.settings.name, files.model_type, files.context_tokens},
                           .connect_timeout = config.timeouts.connect,
                           .probe_timeout = config.timeouts.probe,
                           .has_other_routers = model.settings.has_other_routers});
  }
}

bool Context::ready() const {
  return std::ranges::any_of(models,
                             [](const ServedModel& model) { return model.fleet.roster()->ready; });
}

std::vector<std::string_view> Context::model_names() const {
  std::vector<std::string_view> names;
  names.reserve(models.size());
  for (const ServedModel& model : models) names.emplace_back(model.settings.name);
  return names;
}

}  // namespace baton::server
