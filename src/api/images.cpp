#include "baton/api/images.h"

#include "baton/base/base64.h"
#include "baton/base/budget.h"

#include "blank.h"
#include "image_file.h"
#include "unreadable_parts.h"

namespace baton::api {
namespace {

constexpr std::size_t kMaxImages = 1024;
constexpr const char* kTooLarge = "image_too_large";

// The engines' own fields for their image processors.
constexpr auto kProcessorFields =
    std::to_array<std::string_view>({"mm_processor_kwargs", "media_io_kwargs", "images_config",
                                     "max_dynamic_patch", "min_dynamic_patch"});

std::string_view url_of(const chat::Attachment& attachment) {
  if (!attachment.chat_part.is_set()) return attachment.url;
  const Json image = attachment.chat_part["image_url"];
  return (image.is_object() ? image["url"] : image).string().value_or("");
}

// Any other image is the engine's to read, though we still check its size.
bool is_plain_image(const chat::Attachment& attachment) {
  const Json part = attachment.chat_part;
  const auto is_option = [](const Json::Member& member) {
    return member.first != "url" && member.first != "detail" && member.second.is_set();
  };
  return !part.is_set() || (part["type"].string() == "image_url" &&
                            std::ranges::none_of(part["image_url"].members(), is_option));
}

// Such a file may well be sound, though its media type is that of a format that we read.
bool is_another_image_format(std::string_view bytes) {
  return bytes.starts_with("BM") || bytes.starts_with("II") || bytes.starts_with("MM") ||
         bytes.find("ftyp") == 4;
}

// Tools also write it in lines, with no padding, or in the alphabet for URLs.
std::string to_plain_base64(std::string digits) {
  std::erase_if(digits, [](char each) { return each == '\n' || each == '\r' || each == ' '; });
  std::ranges::replace(digits, '-', '+');
  std::ranges::replace(digits, '_', '/');
  return std::move(digits.append(-digits.size() % 4, '='));
}

[[noreturn]] void refuse_image(const std::string& field, std::string_view problem,
                               const char* code = "invalid_image") {
  throw Failure({ErrorKind::invalid, fmt::format("'{}' {}", field, problem), field, code});
}

std::optional<InlineImage> read_inline_image(const chat::Attachment& attachment,
                                             std::uint64_t max_pixels) {
  constexpr std::string_view kMark = ";base64,";
  const std::string_view url = url_of(attachment);
  const std::size_t mark = url.starts_with("data:") ? url.substr(0, 256).find(kMark) : url.npos;
  if (mark == url.npos) return std::nullopt;
  std::string field = attachment.field;
  if (field.ends_with(".type")) field.resize(field.rfind('.'));

  Budget::charge_copy(url.size());
  Budget::require_memory(url.size(), 2);
  std::string digits(trimmed(url.substr(mark + kMark.size())));
  auto bytes = decode_base64(digits);
  if (!bytes) bytes = decode_base64(digits = to_plain_base64(std::move(digits)));
  if (!bytes) refuse_image(field, "is not valid base64");
  const auto header = catching([&] { return read_image_header(*bytes); });
  if (!header) refuse_image(field, "is a broken image: " + header.error().message);
  if (!*header) {
    const auto is_named = [&](std::string_view format) {
      return url.substr(0, mark).ends_with(format);
    };
    if (is_another_image_format(*bytes) ||
        std::ranges::none_of(std::array{"png", "jpeg", "jpg", "gif", "webp"}, is_named))
      return std::nullopt;
    refuse_image(field, "is not a PNG, JPEG, GIF or WebP image");
  }

  const auto [format, width, height] = **header;
  if (std::uint64_t{width} * height > max_pixels) {
    refuse_image(field,
                 fmt::format("is an image of {} by {} pixels, which is over the limit of {}", width,
                             height, max_pixels),
                 kTooLarge);
  }
  return InlineImage{std::move(field), fmt::format("data:image/{}{}{}", format, kMark, digits),
                     generation::sha256(*bytes), width, height};
}

}  // namespace

std::vector<InlineImage> read_inline_images(Input& input, const JsonFields& body,
                                            ImageRules rules) {
  std::vector<InlineImage> images;
  const auto is_unset = [&](std::string_view key) { return is_blank(body[key]); };
  bool are_all_ours = std::ranges::all_of(kProcessorFields, is_unset);
  leave_out_attachments(input, [&](const chat::Attachment& attachment) -> std::string_view {
    auto image = catching([&] { return read_inline_image(attachment, rules.max_pixels); });
    const bool is_plain = is_plain_image(attachment);
    if (image) {
      are_all_ours = are_all_ours && is_plain && *image && images.size() < kMaxImages;
      if (are_all_ours) images.push_back(std::move(**image));
      return "";
    }
    const bool is_too_large = image.error().code == kTooLarge;
    if ((rules.engine_judges_files || !is_plain) && !is_too_large) {
      are_all_ours = false;
      return "";
    }
    if (attachment.field.starts_with(input.newest_field)) throw Failure(image.error());
    return is_too_large ? "it is too large" : "its file is broken";
  });
  if (!are_all_ours) images.clear();
  return images;
}

void refuse_large_images(Json messages, std::uint64_t max_pixels) {
  std::size_t index = 0;
  messages.for_each_item([&](Json message) {
    std::size_t place = 0;
    message["content"].for_each_item([&](Json part) {
      const chat::Attachment attachment{
          .field = fmt::format("messages[{}].content[{}]", index, place++), .chat_part = part};
      const auto image = catching([&] { return read_inline_image(attachment, max_pixels); });
      if (!image && image.error().code == kTooLarge) throw Failure(image.error());
    });
    ++index;
  });
}

}  // namespace baton::api
