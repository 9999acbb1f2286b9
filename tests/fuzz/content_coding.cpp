// A packed body: a character for its coding, and the bytes.

#include "baton/net/content_coding.h"

#include "fuzzer.h"

namespace baton::fuzz {

void consume(std::string_view input) {
  constexpr std::size_t kLimit = 1 << 20;
  const char* coding = take_choice(input, 2) == 0 ? "gzip" : "zstd";
  const auto text = net::unpack(coding, input, [](std::size_t bytes) -> Result<> {
    if (bytes <= kLimit) return {};
    return fail(ErrorKind::too_large, "too large");
  });
  require(!text || text->size() <= kLimit, "it keeps to the limit");
}

}  // namespace baton::fuzz
