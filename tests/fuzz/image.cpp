// An image's file.

#include "api/image_file.h"
#include "fuzzer.h"

namespace baton::fuzz {

void consume(std::string_view input) {
  const auto header = api::read_image_header(input);
  require(!header || (header->width > 0 && header->height > 0), "an image has pixels");
}

}  // namespace baton::fuzz
