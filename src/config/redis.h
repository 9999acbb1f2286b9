#pragma once

#include "baton/base/yaml.h"
#include "baton/limits/sharing.h"

namespace baton::config {

limits::SharingSettings read_shared_limits(const Yaml& node,
                                           const std::filesystem::path& config_dir);

}  // namespace baton::config
