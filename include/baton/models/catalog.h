#pragma once

#include <deque>

#include "baton/models/served_model.h"

namespace baton::models {

struct NamedModel {
  ServedModel& model;
  std::string adapter;
};

// The models of one reading of the config. It may be used from any thread.
class Catalog {
 public:
  // Loads their files, or throws a Failure. It shares what it can with `earlier`, and changes
  // nothing of that. `config` must outlive it.
  Catalog(const config::Config& config, dispatch::Resources& resources, net::ThreadPool& cleanup,
          const Catalog* earlier);

  // Has each fleet follow this config, and gives its new workers 3 s to answer.
  void configure_fleets();

  std::deque<ServedModel>& all() { return models_; }
  bool is_ready() const;
  // These two throw a Failure, and fit the request's Budget to the model. `name` is as below.
  NamedModel find(std::string_view name);
  // By the body's `model`. As in vLLM, a server with one model needs no name.
  ServedModel& find_or_only(const JsonFields& body);
  // `name` is a model's, an adapter's, "model:adapter", or one that fits an alias.
  NamedModel look_up(std::string_view name);

 private:
  const config::Timeouts& timeouts_;
  std::deque<ServedModel> models_;
};

}  // namespace baton::models
