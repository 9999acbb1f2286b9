#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

#include "baton/base/error.h"

namespace baton::net {

// `total` is 0 while it is unknown.
using DownloadProgress = std::function<void(std::uint64_t received, std::uint64_t total)>;

// Blocks until `url` is saved as `path`, which appears whole or not at all. A 404 is an error of
// the kind `not_found`. The token, if any, is not sent on to another host by a redirect.
Result<> download(const std::string& url, const std::string& bearer_token,
                  const std::filesystem::path& path, const DownloadProgress& progress);

}  // namespace baton::net
