#pragma once

#include "baton/base/token_bucket.h"
#include "baton/chat/model.h"
#include "baton/net/gate.h"
#include "baton/server/config.h"

#include "quarantine.h"
#include "rendering_check.h"

namespace baton::server {

// A model's text files as they were loaded.
struct LoadedText {
  using Stamps = std::map<std::filesystem::path, std::filesystem::file_time_type>;

  chat::PromptOptions options;
  Stamps stamps;
  chat::Model model;
};

// A model's workers, with what is kept of the requests on them. It outlasts a reload.
struct SharedFleet {
  fleet::Fleet fleet;
  Quarantine quarantine;
  // Stands for the replies that the workers can decode at once. No share counts in their own
  // queues.
  net::Gate decode_slots{{INT32_MAX}, net::Gate::Limit::soft};
};

struct ServedModel {
  // The budget for retries gains these.
  static constexpr double kRetriesPerSecond = 10;
  static constexpr double kRetriesPerChoice = 0.2;

  // From an `earlier` model of its name it takes the text and the fleet, unless those have changed.
  ServedModel(const ModelEntry& entry, const Retries& retries, const ServedModel* earlier);

  const ModelEntry& settings;
  const std::shared_ptr<const LoadedText> loaded_text;
  const std::shared_ptr<SharedFleet> shared_fleet;
  const bool lower_priority_first;
  const chat::Model& text = loaded_text->model;
  fleet::Fleet& fleet = shared_fleet->fleet;
  Quarantine& quarantine = shared_fleet->quarantine;
  net::Gate& decode_slots = shared_fleet->decode_slots;
  RenderingCheck rendering;
  TokenBucket retry_budget;
};

}  // namespace baton::server
