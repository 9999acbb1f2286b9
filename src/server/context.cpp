#include "context.h"

#include <algorithm>

#include <sys/resource.h>

#include "baton/base/cores.h"

namespace baton::server {

namespace {

// Each choice may need two descriptors for its legs. An operator who allows more connections than
// that vouches for as many choices.
std::size_t count_slots(const Config& config) {
  const std::size_t connections = config.http.max_connections;
  return std::min(config.capacity.concurrency,
                  std::max(default_connections(), connections == SIZE_MAX ? 0 : connections));
}

}  // namespace

// Each may need two more descriptors for its legs, and a tenth are left for the rest.
std::size_t default_connections() {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  return descriptors.rlim_cur / 10 * 3;
}

Commons::Commons(const Config& config)
    : admitted(FairLimit::of(config.capacity.concurrency + config.capacity.queue)),
      slots(FairLimit::of(count_slots(config))),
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
