#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// The format in which the daemon records its traffic. docs/replay.md describes it.
namespace baton::replay {

inline constexpr std::int64_t kRecordingVersion = 1;

// The first line of each file.
std::string recording_header();

struct RecordedRequest {
  double unix_seconds = 0;  // of its arrival
  std::string_view model;
  std::size_t prompt_tokens = 0;
  std::size_t output_tokens = 0;
  bool failed = false;
  std::optional<std::size_t> cached_tokens;
  std::optional<double> first_token;
  std::optional<double> token_gap;
  std::size_t block_size = 0;  // 0 if the prompt was not hashed
  // The last of its blocks that the file has already, and those that follow.
  std::optional<std::uint64_t> parent;
  std::span<const std::uint64_t> new_blocks;
};

void append_recording_line(std::string& out, const RecordedRequest& request);

// A name that sorts by time and then by `number`. `run` tells apart the runs of the daemon.
std::string recording_file_name(double unix_seconds, std::string_view run, std::size_t number);
// The files in a folder that have such names, oldest first. Throws a Failure if it cannot be read.
std::vector<std::filesystem::path> recording_files(const std::filesystem::path& folder);

}  // namespace baton::replay
