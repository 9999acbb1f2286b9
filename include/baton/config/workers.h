#pragma once

#include <filesystem>

#include "baton/base/yaml.h"
#include "baton/fleet/worker.h"

namespace baton::config {

// A worker's `url`.
net::Address read_worker_url(const Yaml& node);

// A model's `workers`, or one of them. The paths of key files are relative to `config_dir`.
fleet::WorkerConfig read_worker(const Yaml& node, const std::filesystem::path& config_dir);
std::vector<fleet::WorkerConfig> read_workers(const Yaml& list,
                                              const std::filesystem::path& config_dir);

}  // namespace baton::config
