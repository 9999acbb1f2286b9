#include "image_file.h"

#include <gtest/gtest.h>

#include "baton/base/file.h"

namespace baton::api {
namespace {

// Pillow wrote each of them, 19 by 7 pixels.
TEST(ImageFile, EachKindOfFileTellsItsSizeAndIsMissedWhenCutShort) {
  std::size_t count = 0;
  for (const auto& entry :
       std::filesystem::directory_iterator(BATON_SOURCE_DIR "/tests/fuzz/corpus/image")) {
    SCOPED_TRACE(entry.path());
    const std::string bytes = value_or_throw(read_file(entry.path()));
    const ImageHeader header = read_image_header(bytes).value_or(ImageHeader());
    EXPECT_EQ(fmt::format(".{}", header.format), entry.path().extension());
    EXPECT_EQ(std::pair(header.width, header.height), std::pair(19U, 7U));
    // A GIF's pixels are not looked at.
    const std::size_t kept = header.format == "gif" ? 8 : bytes.size() - 20;
    EXPECT_FALSE(catching([&] { return read_image_header(bytes.substr(0, kept)); }));
    ++count;
  }
  EXPECT_EQ(count, 7);
}

}  // namespace
}  // namespace baton::api
