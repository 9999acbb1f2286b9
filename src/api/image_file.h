#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace baton::api {

struct ImageHeader {
  std::string_view format;  // as in its media type
  std::uint32_t width = 0;
  std::uint32_t height = 0;
};

// For a PNG, JPEG, GIF or WebP file, and nothing for any other. It decodes no pixel. If the file is
// cut short or its structure is broken, it throws a Failure that says how.
std::optional<ImageHeader> read_image_header(std::string_view bytes);

}  // namespace baton::api
