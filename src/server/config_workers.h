#pragma once

#include <filesystem>

#include "baton/base/yaml.h"
#include "baton/fleet/worker.h"

namespace baton::server {

// A model's `workers`. The paths of key files are relative to `config_dir`.
std::vector<fleet::WorkerConfig> read_workers(const Yaml& list,
                                              const std::filesystem::path& config_dir);

}  // namespace baton::server
