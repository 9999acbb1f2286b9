#pragma once

#include <filesystem>
#include <string>

#include "baton/base/error.h"

namespace baton {

// The whole file, or an error that names it.
Result<std::string> read_file(const std::filesystem::path& path);

}  // namespace baton
