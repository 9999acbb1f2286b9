#pragma once

#include "baton/api/request.h"
#include "baton/generation/page_digest.h"

namespace baton::api {

// An image whose content is in the request.
struct InlineImage {
  std::string field;
  std::string url;            // a data: URL that needs no escaping in JSON
  generation::Digest digest;  // of the file's bytes
  std::uint32_t width = 0;
  std::uint32_t height = 0;
};

struct ImageRules {
  std::uint64_t max_pixels = 0;
  bool engine_judges_files = false;  // since it is sent the request as it is
};

// A conversation's attachments, in order. It is empty if only the engine's own chat route can take
// them as the request means them. A broken or oversized image that the user has just attached
// throws a Failure that names its part, and any other gives way to a note.
std::vector<InlineImage> read_inline_images(Input& input, const JsonFields& body, ImageRules rules);

// For a chat that goes by passthrough although we could not read it as a conversation.
void refuse_large_images(Json messages, std::uint64_t max_pixels);

}  // namespace baton::api
