#pragma once

#include "baton/config/config.h"

namespace baton::cli {

// Where `serve` and `check` get their config: a file, or flags for one model.
struct ConfigSource {
  // It can be called again, for a reload. With flags and no engine, it asks the workers for theirs,
  // for as long as it takes if it `waits_for_workers`.
  Result<config::Config> load();

  std::optional<std::string> file;
  std::optional<std::string> model;
  std::optional<std::string> name;
  std::vector<std::string> prefill;
  std::vector<std::string> decode;
  std::vector<std::string> both;
  // The terms of a label selector for each role's pods.
  std::vector<std::string> prefill_selector;
  std::vector<std::string> decode_selector;
  std::vector<std::string> selector;
  std::optional<std::string> pod_namespace;
  std::optional<std::string> pod_port;
  bool wants_pods = false;
  std::optional<std::string> engine;
  std::optional<std::string> policy;
  std::optional<std::string> listen;
  std::optional<std::string> admin_listen;
  bool waits_for_workers = false;

  std::string text_of_flags;  // once they have been written as a config
};

}  // namespace baton::cli
