#include "baton/models/served_model.h"

#include "baton/base/log.h"

namespace baton::models {
namespace {

using config::ModelEntry;

LoadedText::Stamps stamp_files(const std::filesystem::path& model_dir,
                               const chat::PromptOptions& options) {
  LoadedText::Stamps stamps;
  // What cannot be read is reported when it is loaded.
  std::error_code unreadable;
  const auto stamp = [&](const std::filesystem::path& path) {
    stamps[path] = std::filesystem::last_write_time(path, unreadable);
  };
  for (const auto& folder :
       {model_dir, model_dir / "additional_chat_templates", model_dir / "encoding"}) {
    for (const auto& file : std::filesystem::directory_iterator(folder, unreadable)) stamp(file);
  }
  if (options.template_file) stamp(*options.template_file);
  return stamps;
}

void log_formats(const ModelEntry& entry, const chat::Model& text) {
  if (entry.task != generation::Task::generate) {
    if (text.can_tokenize()) return;
    return log::warning("model {}: its inputs' tokens are only estimated ({})", entry.name,
                        text.tokenizer().unsupported());
  }
  if (!text.takes_chats()) log::warning("model {}: {}", entry.name, text.describe_passthrough());
  if (!text.takes_chats() || entry.mode == engines::Mode::passthrough) return;
  log::info("model {}: reasoning_format {}, tool_format {}", entry.name,
            text.reasoning_format().value_or("none"), text.tool_format().value_or("none"));
  if (text.describes_tools()) {
    log::info("model {}: its chat template leaves tools out, so baton describes them in the prompt",
              entry.name);
  } else if (!text.habits(true).shows_tools) {
    log::warning(
        "model {}: its chat template leaves tools out, so the model may never see them; set "
        "chat_template to one that shows them, or tool_format to hermes",
        entry.name);
  } else if (!text.tool_format() && !entry.prompts.tool_format) {
    log::warning(
        "model {}: its chat template shows no known format of tool calls, so requests with tools "
        "go by passthrough; tool_format can name one",
        entry.name);
  }
}

std::shared_ptr<const LoadedText> load_text(const ModelEntry& entry, net::ThreadPool& cleanup,
                                            const ServedModel* earlier) {
  const auto model_dir = value_or_throw(hub::locate(entry.source, hub::Files::text));
  LoadedText::Stamps stamps = stamp_files(model_dir, entry.prompts);
  if (earlier != nullptr && earlier->loaded_text->options == entry.prompts &&
      earlier->loaded_text->stamps == stamps)
    return earlier->loaded_text;
  auto loaded = cleanup.destroy_here(
      new LoadedText{entry.prompts, std::move(stamps), {model_dir, entry.prompts}});
  log_formats(entry, loaded->model);
  return loaded;
}

std::shared_ptr<const tokenizer::Tokenizer> load_client_tokenizer(const ModelEntry& entry,
                                                                  net::ThreadPool& cleanup) {
  if (!entry.client_tokenizer) return nullptr;
  const auto folder = value_or_throw(hub::locate(*entry.client_tokenizer, hub::Files::text));
  return cleanup.destroy_here(
      new tokenizer::Tokenizer(value_or_throw(tokenizer::Tokenizer::load(folder))));
}

// New files with all new workers are another model, which must get none of the old one's ids.
bool is_same_fleet(const ModelEntry& entry, const LoadedText& text, const ServedModel* earlier) {
  if (earlier == nullptr) return false;
  const auto& workers = entry.fleet.workers;
  const auto address = &fleet::WorkerConfig::address;
  return (earlier->owns_fleet && &text == earlier->loaded_text.get()) ||
         std::ranges::find_first_of(workers, earlier->settings.fleet.workers, {}, address,
                                    address) != workers.end();
}

// Clients that come from an engine keep its meaning of a priority. And a change of workers must not
// turn the meaning around under them.
bool puts_lower_priority_first(const ModelEntry& entry, const ServedModel* earlier) {
  if (entry.lower_priority_first) return *entry.lower_priority_first;
  const bool by_engines = std::ranges::all_of(entry.fleet.workers, [](const auto& worker) {
    return worker.engine->traits.lower_priority_first;
  });
  if (earlier == nullptr || earlier->lower_priority_first == by_engines) return by_engines;
  log::warning(
      "model {}: priority keeps its meaning for now, but with these workers a restart would "
      "reverse it; set routing.priority to {}",
      entry.name, earlier->lower_priority_first ? "lower_first" : "higher_first");
  return earlier->lower_priority_first;
}

// It is destroyed before the fleet that it asks, since `cleanup` keeps to their order.
std::shared_ptr<sizing::Sizer> make_sizer(const ModelEntry& entry, fleet::Fleet& fleet,
                                          net::ThreadPool& cleanup, const ServedModel* earlier) {
  if (!entry.targets.any()) return nullptr;
  if (earlier != nullptr && &earlier->fleet == &fleet && earlier->sizer) return earlier->sizer;
  return cleanup.destroy_here(
      new sizing::Sizer(entry.name, {}, [&fleet] { return fleet.survey(); }));
}

}  // namespace

ServedModel::ServedModel(const ModelEntry& entry, const config::Config& config,
                         dispatch::Resources& resources, net::ThreadPool& cleanup,
                         const ServedModel* earlier, bool may_keep_fleet, const ServedModel* twin)
    : settings(entry),
      loaded_text(load_text(entry, cleanup, earlier)),
      client_tokenizer(load_client_tokenizer(entry, cleanup)),
      lower_priority_first(puts_lower_priority_first(entry, earlier)),
      owns_fleet(twin == nullptr),
      backend{resources,
              twin != nullptr ? twin->backend.shared
              : may_keep_fleet && is_same_fleet(entry, *loaded_text, earlier)
                  ? earlier->backend.shared
                  : cleanup.destroy_here(new dispatch::SharedFleet),
              static_cast<const dispatch::Timeouts&>(config.timeouts), config.retries,
              twin != nullptr ? twin->backend.holds_back : entry.fleet.routing.hold},
      sizer(twin != nullptr ? twin->sizer : make_sizer(entry, fleet, cleanup, earlier)) {}

std::optional<std::size_t> ServedModel::context_tokens() const {
  const auto offered = routing::longest_context(fleet.roster()->specs);
  return offered ? offered : text.config().context_tokens;
}

void ServedModel::require_task(generation::Task task) const {
  if (task == settings.task) return;
  constexpr std::array kRoutes{"/v1/chat/completions", "/v1/embeddings", "/v1/rerank"};
  throw Failure({ErrorKind::invalid,
                 fmt::format("the model '{}' has the task {}, and not {}; use it with {}",
                             settings.name, to_string(settings.task), to_string(task),
                             kRoutes.at(std::to_underlying(settings.task))),
                 "model"});
}

api::EngineRoute ServedModel::engine_route() const {
  // With no worker known yet, a request is to get a 503, which clients retry, and not a 400.
  const bool is_open = !fleet.roster()->all_lack(engines::Feature::passthrough);
  return {.is_open = is_open, .fetches_urls = settings.allow_media_urls};
}

}  // namespace baton::models
