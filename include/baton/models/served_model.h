#pragma once

#include "baton/api/request.h"
#include "baton/config/config.h"
#include "baton/dispatch/backend.h"
#include "baton/models/rendering_check.h"
#include "baton/sizing/sizer.h"

namespace baton::models {

// A model's text files as they were loaded.
struct LoadedText {
  using Stamps = std::map<std::filesystem::path, std::filesystem::file_time_type>;

  chat::PromptOptions options;
  Stamps stamps;
  chat::Model model;
};

struct ServedModel {
  // From an `earlier` model of its name it takes the text and the fleet, unless those have changed.
  // Both are destroyed on `cleanup`, since an event loop must not wait for that. A `twin` is the
  // same model on the same workers under another name, whose fleet it uses.
  ServedModel(const config::ModelEntry& entry, const config::Config& config,
              dispatch::Resources& resources, net::ThreadPool& cleanup, const ServedModel* earlier,
              bool may_keep_fleet, const ServedModel* twin);

  // The longest that its workers offer, or else the one in the model's files.
  std::optional<std::size_t> context_tokens() const;
  bool takes_chats() const {
    return settings.task == generation::Task::generate && text.takes_chats();
  }
  api::EngineRoute engine_route() const;
  // Throws a Failure that names the route which it does serve.
  void require_task(generation::Task task) const;

  const config::ModelEntry& settings;
  const std::shared_ptr<const LoadedText> loaded_text;
  const std::shared_ptr<const tokenizer::Tokenizer> client_tokenizer;  // null if none is set
  const bool lower_priority_first;
  const bool owns_fleet;
  dispatch::Backend backend;
  const chat::Model& text = loaded_text->model;
  fleet::Fleet& fleet = backend.shared->fleet;
  RenderingCheck rendering;
  // Null without targets. It goes with the fleet, so a twin's traffic counts for the same one.
  const std::shared_ptr<sizing::Sizer> sizer;
};

}  // namespace baton::models
