#include "baton/replay/recording.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>

#include "baton/base/error.h"
#include "baton/base/json_writer.h"

namespace baton::replay {
namespace {

constexpr std::string_view kFilePrefix = "traffic-";
constexpr std::string_view kFileSuffix = ".jsonl";

std::string to_hex(std::span<const std::uint64_t> blocks) {
  std::string text;
  text.reserve(16 * blocks.size());
  for (const std::uint64_t block : blocks) {
    for (int shift = 60; shift >= 0; shift -= 4) text += "0123456789abcdef"[(block >> shift) & 15];
  }
  return text;
}

void write_seconds(JsonWriter& json, std::string_view key, std::optional<double> seconds) {
  if (seconds && std::isfinite(*seconds))
    json.key(key).raw(fmt::format("{:.6f}", std::max(0.0, *seconds)));
}

}  // namespace

std::string recording_header() {
  return fmt::format("{{\"baton_recording\":{}}}\n", kRecordingVersion);
}

void append_recording_line(std::string& out, const RecordedRequest& request) {
  JsonWriter json(out);
  json.begin_object();
  write_seconds(json, "time", request.unix_seconds);
  json.field("model", request.model)
      .field("prompt_tokens", request.prompt_tokens)
      .field("output_tokens", request.output_tokens)
      .field_if_set("cached_tokens", request.cached_tokens);
  write_seconds(json, "first_token_s", request.first_token);
  write_seconds(json, "token_gap_s", request.token_gap);
  if (request.failed) json.field("failed", true);
  if (request.block_size > 0) json.field("block_size", request.block_size);
  if (request.parent) json.field("parent", to_hex(std::span(&*request.parent, 1)));
  if (!request.new_blocks.empty()) json.field("blocks", to_hex(request.new_blocks));
  json.end_object();
  out += '\n';
}

std::string recording_file_name(double unix_seconds, std::string_view run, std::size_t number) {
  const auto time = static_cast<std::time_t>(unix_seconds);
  std::tm utc{};
  gmtime_r(&time, &utc);
  std::array<char, 32> stamp{};
  const std::size_t length = std::strftime(stamp.data(), stamp.size(), "%Y%m%dT%H%M%SZ", &utc);
  return fmt::format("{}{}-{}-{:06}{}", kFilePrefix, std::string_view(stamp.data(), length), run,
                     number, kFileSuffix);
}

std::vector<std::filesystem::path> recording_files(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    // The daemon deletes what this lists, so a file of the operator's own must not pass for one.
    constexpr std::size_t kZoneAt = kFilePrefix.size() + 15;
    const bool has_stamp = name.size() > kZoneAt + 2 && name.compare(kZoneAt, 2, "Z-") == 0;
    if (name.starts_with(kFilePrefix) && has_stamp &&
        (name.ends_with(kFileSuffix) || name.ends_with(".jsonl.gz")))
      files.push_back(entry->path());
  }
  if (error) throw_invalid("{}", error.message());
  std::ranges::sort(files);
  return files;
}

}  // namespace baton::replay
