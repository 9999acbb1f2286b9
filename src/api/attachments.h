#pragma once

#include <string>
#include <string_view>

#include "baton/base/json.h"

namespace baton::api {

// Whether an engine may take what is under this key for the place of an image, a sound or a video.
bool names_an_attachment(std::string_view key);

// Throws a Failure if `value`, which is under `key` in the content part at `path`, holds a path on
// the worker or a URL that the worker may not fetch.
void check_attachments(std::string_view key, Json value, const std::string& path, bool allow_urls);
void check_location(std::string_view key, std::string_view text, const std::string& path,
                    bool allow_urls);

}  // namespace baton::api
