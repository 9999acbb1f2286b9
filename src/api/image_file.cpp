#include "image_file.h"

#include <bit>

#include "baton/base/error.h"

namespace baton::api {
namespace {

using namespace std::string_view_literals;

class ImageBytes {
 public:
  explicit ImageBytes(std::string_view bytes) : bytes_(bytes) {}

  std::string_view at(std::size_t offset, std::size_t size) const {
    if (offset + size > bytes_.size()) throw_invalid("it is cut short");
    return bytes_.substr(offset, size);
  }
  std::uint32_t big_endian(std::size_t offset, std::size_t size) const {
    std::uint32_t number = 0;
    for (const unsigned char byte : at(offset, size)) number = number << 8 | byte;
    return number;
  }
  std::uint32_t little_endian(std::size_t offset, std::size_t size) const {
    return std::byteswap(big_endian(offset, size)) >> (32 - 8 * size);
  }
  std::size_t size() const { return bytes_.size(); }
  bool has_after(std::size_t offset, std::string_view marker) const {
    const std::size_t last = bytes_.rfind(marker);
    return last != std::string_view::npos && last >= offset;
  }

 private:
  std::string_view bytes_;
};

// A chunk has its length, its type, its content and a checksum.
ImageHeader read_png(const ImageBytes& file) {
  if (file.at(12, 4) != "IHDR") throw_invalid("it has no header");
  bool has_pixels = false;
  for (std::size_t chunk = 8; chunk != file.size() && file.at(chunk + 4, 4) != "IEND";) {
    has_pixels = has_pixels || file.at(chunk + 4, 4) == "IDAT";
    chunk += 8 + file.at(chunk + 8, std::size_t{file.big_endian(chunk, 4)} + 4).size();
  }
  if (!has_pixels) throw_invalid("it has no pixels");
  return {"png", file.big_endian(16, 4), file.big_endian(20, 4)};
}

// A segment has the byte 0xff, its kind, and its length. Decoders skip what lies between two.
ImageHeader read_jpeg(const ImageBytes& file) {
  for (std::size_t segment = 2;;) {
    const std::uint32_t kind = file.big_endian(segment + 1, 1);
    if (file.big_endian(segment, 1) != 0xff || kind == 0xff || kind == 0) {
      ++segment;
      continue;
    }
    const bool is_frame = (kind & 0xf0) == 0xc0 && kind != 0xc4 && kind != 0xc8 && kind != 0xcc;
    if (is_frame && !file.has_after(segment, "\xff\xd9")) throw_invalid("it is cut short");
    if (is_frame) return {"jpeg", file.big_endian(segment + 7, 2), file.big_endian(segment + 5, 2)};
    segment += 2 + file.big_endian(segment + 2, 2);
  }
}

ImageHeader read_webp(const ImageBytes& file) {
  constexpr std::uint32_t kSideMask = 0x3fff;
  const std::string_view kind = file.at(8, file.little_endian(4, 4)).substr(0, 8);
  if (kind == "WEBPVP8X")
    return {"webp", 1 + file.little_endian(24, 3), 1 + file.little_endian(27, 3)};
  if (kind == "WEBPVP8 ")
    return {"webp", file.little_endian(26, 2) & kSideMask, file.little_endian(28, 2) & kSideMask};
  if (kind != "WEBPVP8L") throw_invalid("it has no header");
  const std::uint32_t sides = file.little_endian(21, 4);
  return {"webp", 1 + (sides & kSideMask), 1 + (sides >> 14 & kSideMask)};
}

}  // namespace

std::optional<ImageHeader> read_image_header(std::string_view bytes) {
  const ImageBytes file(bytes);
  std::optional<ImageHeader> header;
  if (bytes.starts_with("\x89PNG\r\n\x1a\n"sv)) header = read_png(file);
  if (bytes.starts_with("\xff\xd8\xff"sv)) header = read_jpeg(file);
  if (bytes.starts_with("RIFF") && file.at(8, 4) == "WEBP") header = read_webp(file);
  if (bytes.starts_with("GIF87a") || bytes.starts_with("GIF89a"))
    header = {"gif", file.little_endian(6, 2), file.little_endian(8, 2)};
  if (header && (header->width == 0 || header->height == 0)) throw_invalid("it has no pixels");
  return header;
}

}  // namespace baton::api
