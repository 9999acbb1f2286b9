#include "attachments.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <climits>

namespace baton::api {
namespace {

// These hold prose, or notes on it that no engine opens.
constexpr auto kTextKeys = std::to_array<std::string_view>(
    {"text", "refusal", "thinking", "uuid", "filename", "annotations", "citations"});

bool is_data_url(std::string_view text) {
  return text.starts_with("data:") && text.contains(',');
}

bool is_web_url(std::string_view text) {
  return text.starts_with("http://") || text.starts_with("https://");
}

bool is_base64(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char byte) {
    return std::isalnum(byte) != 0 || std::string_view("+/=\r\n").contains(static_cast<char>(byte));
  });
}

// Engines add kinds of part faster than we can list them, so any other string is judged by its
// looks.
bool may_be_a_location(std::string_view key, std::string_view text) {
  if (names_an_attachment(key)) return true;
  // Base64 can begin with a slash too, but a file's content is longer than any path.
  if (key.ends_with("data") || key.ends_with("_embeds"))
    return !is_base64(text) || (text.starts_with('/') && text.size() < PATH_MAX);
  if (key.ends_with("type") || key == "format") return text.starts_with('/') || text.contains(':');
  return text.find_first_of("/\\:.~") != std::string_view::npos;
}

bool is_text_part(Json part) {
  const std::string_view type = part["type"].string().value_or("");
  return type.ends_with("text") || type == "thinking" || type == "refusal";
}

[[noreturn]] void refuse_location(std::string_view text, const std::string& path) {
  const char* problem =
      is_web_url(text)
          ? "is a URL, which a worker fetches only if the model's setting allow_media_urls is "
            "true; send the content as a data: URL"
          : "must hold its content as a data: URL; a worker opens no path or file";
  throw Failure(
      {ErrorKind::invalid, fmt::format("'{}' {}", path, problem), path, "attachment_not_allowed"});
}

}  // namespace

bool names_an_attachment(std::string_view key) {
  constexpr auto kEndings =
      std::to_array<std::string_view>({"url", "urls", "uri", "path", "file", "image", "images",
                                       "_pil", "video", "videos", "audio", "audios"});
  return std::ranges::any_of(kEndings, [&](std::string_view end) { return key.ends_with(end); });
}

void check_attachments(std::string_view key, Json value, const std::string& path, bool allow_urls) {
  if (std::ranges::count(kTextKeys, key) > 0) return;
  for (const Json& item : value.items()) check_attachments(key, item, path, allow_urls);
  const bool is_text = key.empty() && is_text_part(value);
  for (const auto& [name, member] : value.members()) {
    if (!is_text || names_an_attachment(name)) check_attachments(name, member, path, allow_urls);
  }
  check_location(key, value.string().value_or(""), path, allow_urls);
}

void check_location(std::string_view key, std::string_view text, const std::string& path,
                    bool allow_urls) {
  if (text.empty() || is_data_url(text) || (allow_urls && is_web_url(text))) return;
  if (may_be_a_location(key, text)) refuse_location(text, path);
}

}  // namespace baton::api
