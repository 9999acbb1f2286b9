#pragma once

#include "baton/base/yaml.h"
#include "baton/config/config.h"

namespace baton::config {

limits::SharingSettings read_shared_limits(const Yaml& node,
                                           const std::filesystem::path& config_dir);
// Where the config names a store's server and no other, limits are shared through that too.
void read_store(const Yaml& node, Config& config);

}  // namespace baton::config
