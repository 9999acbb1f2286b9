#include "baton/models/catalog.h"

#include <fnmatch.h>

#include "baton/base/budget.h"
#include "baton/base/log.h"
#include "baton/base/text.h"

namespace baton::models {
namespace {

engines::ExpectedModel identify(const chat::Model& text) {
  const generation::ModelConfig& files = text.config();
  engines::ExpectedModel model{files.model_type, files.text_model_type, files.architectures};
  if (!text.can_tokenize()) return model;
  const tokenizer::Tokenizer& tokenizer = text.tokenizer();
  for (TokenId id = 0; std::cmp_less(id, tokenizer.size()); ++id)
    model.note_token(id, tokenizer.bytes(id));
  // A vocabulary that cannot spell the sample would fail the right worker too.
  const auto own_ids = tokenizer.encode(engines::kVocabularySample);
  if (!own_ids || !model.is_spelled_by(*own_ids)) model.pieces.clear();
  return model;
}

// Two fleets on one worker would each miss the other's load.
const ServedModel* find_twin(const config::ModelEntry& entry,
                             const std::deque<ServedModel>& others) {
  const auto& workers = entry.fleet.workers;
  const auto address = &fleet::WorkerConfig::address;
  for (const ServedModel& other : others) {
    const auto& theirs = other.settings.fleet.workers;
    if (std::ranges::find_first_of(workers, theirs, {}, address, address) == workers.end())
      continue;
    if (entry.source.path == other.settings.source.path && entry.task == other.settings.task &&
        std::ranges::is_permutation(workers, theirs, {}, address, address)) {
      log::info("model {} uses the workers of {}, with its routing settings", entry.name,
                other.settings.name);
      if (entry.targets.any() && !other.settings.targets.any())
        log::warning("model {} has targets, but its workers are sized only by those of {}",
                     entry.name, other.settings.name);
      return &other;
    }
    log::warning(
        "models {} and {} have a worker in common, and neither counts the other's load on it; give "
        "one model aliases instead",
        other.settings.name, entry.name);
  }
  return nullptr;
}

bool fits_alias(const std::string& alias, std::string_view name, bool as_pattern) {
  constexpr std::size_t kLongestName = 1024;
  if (!as_pattern) return alias == name;
  if (!alias.contains('*') || name.size() > kLongestName) return false;
  // Only `*` has a meaning, and names such as "claude-x[1m]" have brackets.
  std::string pattern;
  for (const char byte : alias) pattern.append(byte == '*' ? "" : "\\").push_back(byte);
  return fnmatch(pattern.c_str(), std::string(name).c_str(), 0) == 0;
}

}  // namespace

Catalog::Catalog(const config::Config& config, dispatch::Resources& resources,
                 net::ThreadPool& cleanup, const Catalog* earlier)
    : timeouts_(config.timeouts) {
  std::map<std::string_view, const ServedModel*> namesakes;
  if (earlier != nullptr) {
    for (const ServedModel& model : earlier->models_) namesakes[model.settings.name] = &model;
  }
  for (const config::ModelEntry& entry : config.models) {
    const ServedModel* namesake = namesakes[entry.name];
    // Of models that shared a fleet and no longer do, the first keeps it.
    const bool may_keep_fleet =
        namesake != nullptr && std::ranges::none_of(models_, [&](const ServedModel& other) {
          return &other.fleet == &namesake->fleet;
        });
    const auto loaded = catching([&] {
      models_.emplace_back(entry, config, resources, cleanup, namesake, may_keep_fleet,
                           find_twin(entry, models_));
    });
    if (loaded) continue;
    // A download may work the next time.
    const bool is_transient = loaded.error().kind == ErrorKind::unavailable;
    throw Failure({is_transient ? ErrorKind::unavailable : ErrorKind::invalid,
                   fmt::format("model '{}': {}", entry.name, loaded.error().message)});
  }
}

void Catalog::configure_fleets() {
  for (ServedModel& model : models_) {
    if (!model.owns_fleet) continue;
    const generation::ModelConfig& files = model.text.config();
    model.fleet.configure(model.settings.fleet,
                          {.model = {model.settings.name, identify(model.text),
                                     files.context_tokens, model.settings.task},
                           .connect_timeout = timeouts_.connect,
                           .probe_timeout = timeouts_.probe,
                           .has_other_routers = model.settings.has_other_routers});
    if (model.sizer)
      model.sizer->set_settings({model.settings.targets, model.settings.has_other_routers});
  }
}

bool Catalog::is_ready() const {
  return std::ranges::any_of(models_,
                             [](const ServedModel& model) { return model.fleet.roster()->ready; });
}

NamedModel Catalog::look_up(std::string_view name) {
  for (ServedModel& model : models_) {
    if (model.settings.name == name) return {model};
  }
  std::vector<std::string_view> names;
  for (ServedModel& model : models_) {
    const std::string prefix = model.settings.name + ':';
    const std::string_view adapter = name.substr(name.starts_with(prefix) ? prefix.size() : 0);
    if (model.fleet.roster()->adapters.contains(adapter)) return {model, std::string(adapter)};
    names.emplace_back(model.settings.name);
  }
  for (const bool as_pattern : {false, true}) {
    for (ServedModel& model : models_) {
      const auto fits = [&](const std::string& alias) {
        return fits_alias(alias, name, as_pattern);
      };
      if (std::ranges::any_of(model.settings.aliases, fits)) return {model};
    }
  }
  throw Failure({.kind = ErrorKind::not_found,
                 .message = fmt::format("the model '{}' does not exist; this server has: {}",
                                        excerpt(name), comma_list(names)),
                 .param = "model",
                 .code = "model_not_found"});
}

NamedModel Catalog::find(std::string_view name) {
  NamedModel named = look_up(name);
  // A worker may have been given a longer context than the model's files name.
  Budget::fit_to_context(std::max(named.model.fleet.roster()->context_tokens,
                                  named.model.text.config().context_tokens.value_or(0)));
  return named;
}

ServedModel& Catalog::find_or_only(const JsonFields& body) {
  const bool is_unnamed = models_.size() == 1 && !body["model"].is_set();
  return find(is_unnamed ? models_[0].settings.name : body.required_string("model")).model;
}

}  // namespace baton::models
