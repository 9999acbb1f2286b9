#include "recording_reader.h"

#include <algorithm>

#include "baton/base/text.h"
#include "baton/replay/real_traffic.h"
#include "baton/replay/recording.h"

#include "trace_limits.h"

namespace baton::replay {
namespace {

constexpr std::size_t kHexDigits = 16;
constexpr std::size_t kUnhashedBlockSize = 16;
// Each turn of a trace lists all of its blocks. Beyond this many, 256 MiB, they are made larger.
constexpr std::size_t kMostListedBlocks = std::size_t{1} << 25;
// A daemon that was stopped or idle for days must not make the fleet look idle.
constexpr double kLongestLullSeconds = 600;

std::uint64_t read_block_id(const JsonFields& line, std::string_view key, std::string_view hex) {
  const auto id = parse_whole<std::uint64_t>(hex, 16);
  if (!id || hex.size() != kHexDigits) line.reject(key, "must have 16 hex digits for each block");
  return *id;
}

std::string list_models(const std::set<std::string, std::less<>>& models) {
  const std::vector<std::string_view> names(models.begin(), models.end());
  return excerpt(comma_list(names), 400);
}

}  // namespace

void RecordingReader::add_line(const JsonFields& line) {
  if (is_header(line)) {
    const std::int64_t version = line.required_integer("baton_recording", 1);
    if (version > kRecordingVersion) {
      throw_invalid("this recording has format version {}, and this baton reads up to version {}",
                    version, kRecordingVersion);
    }
    blocks_of_file_.clear();
    return;
  }

  const auto time = line.number("time", 0, kMaxTime);
  if (!time) line.reject("time", "is required");
  const std::string_view model = line.required_string("model");
  if (!models_.contains(model)) models_.emplace(model);
  Request request{
      .time = *time,
      .number = requests_.size(),
      .prompt_tokens =
          static_cast<std::size_t>(line.required_integer("prompt_tokens", 1, kMaxTokens)),
      .output_tokens =
          static_cast<std::size_t>(line.required_integer("output_tokens", 0, kMaxTokens)),
      .cached_tokens = line.integer("cached_tokens", 0, kMaxTokens),
      .failed = line.boolean("failed").value_or(false),
      .block_size =
          static_cast<std::size_t>(line.integer("block_size", 1, kMaxBlockSize).value_or(0))};
  // Models with one tokenizer can share blocks in a file, so those of the others are read too.
  if (request.block_size > 0)
    request.last_block = read_blocks(line, request.prompt_tokens / request.block_size);
  const auto first_token = line.number("first_token_s", 0, kMaxTime);
  if (model_ && model != *model_) return;

  requests_.push_back(request);
  first_token_sum_ += first_token.value_or(0);
  first_tokens_ += first_token ? 1 : 0;
}

// Returns the last.
std::uint32_t RecordingReader::read_blocks(const JsonFields& line, std::size_t whole_blocks) {
  std::uint32_t last = kNoBlock;
  if (const auto parent = line.string("parent")) {
    const auto found = blocks_of_file_.find(read_block_id(line, "parent", *parent));
    if (found == blocks_of_file_.end()) line.reject("parent", "is on no earlier line of this file");
    last = found->second;
  }
  std::uint32_t depth = last == kNoBlock ? 0 : blocks_[last].depth;
  const std::string_view hex = line.string("blocks").value_or("");
  for (std::size_t at = 0; at < hex.size(); at += kHexDigits) {
    if (blocks_.size() == kNoBlock) throw_invalid("the recording has too many blocks");
    blocks_.push_back({read_block_id(line, "blocks", hex.substr(at, kHexDigits)), last, ++depth});
    last = static_cast<std::uint32_t>(blocks_.size() - 1);
    blocks_of_file_[blocks_.back().id] = last;
  }
  if (depth != whole_blocks) {
    line.reject("blocks", fmt::format("and its parent make {} blocks, but the prompt has {}", depth,
                                      whole_blocks));
  }
  return last;
}

std::size_t RecordingReader::common_block_size() const {
  std::size_t size = std::ranges::max(requests_, {}, &Request::block_size).block_size;
  if (size == 0) size = kUnhashedBlockSize;
  std::size_t tokens = 0;
  for (const Request& request : requests_) tokens += request.prompt_tokens;
  while (tokens / size > kMostListedBlocks) size *= 2;
  return size;
}

std::vector<std::uint64_t> RecordingReader::blocks_of(const Request& request,
                                                      std::size_t block_size) const {
  if (request.last_block == kNoBlock) return {};
  std::vector<std::uint64_t> ids(blocks_[request.last_block].depth);
  for (std::uint32_t at = request.last_block; at != kNoBlock; at = blocks_[at].parent)
    ids[blocks_[at].depth - 1] = blocks_[at].id;
  return coarsen(ids, request.block_size, block_size);
}

Trace RecordingReader::finish() && {
  if (models_.empty()) throw_invalid("the recording has no requests");
  if (!model_ && models_.size() > 1)
    throw_invalid("it has several models, so choose one with --model: {}", list_models(models_));
  if (requests_.empty()) {
    throw_invalid("it has no request for the model '{}', only for: {}", excerpt(*model_),
                  list_models(models_));
  }

  // A request is written when it ends.
  std::ranges::sort(requests_, {},
                    [](const Request& each) { return std::pair(each.time, each.number); });
  Trace trace{.block_size = common_block_size()};
  RealTraffic traffic(trace.block_size);
  double delay = 0;
  double last_time = requests_.front().time;
  double cached_tokens = 0;
  double reported_tokens = 0;
  for (const Request& request : requests_) {
    delay += std::min(request.time - std::exchange(last_time, request.time), kLongestLullSeconds);
    if (delay > kMaxDays * 86'400) throw_invalid("the recording spans over {} days", kMaxDays);
    Turn turn = traffic
                    .add({.prompt_tokens = request.prompt_tokens,
                          .output_tokens = request.output_tokens,
                          .failed = request.failed,
                          .cached_tokens = request.cached_tokens.value_or(0),
                          .blocks = blocks_of(request, trace.block_size)})
                    .turn;
    turn.delay = delay;
    trace.conversations.emplace_back().turns.push_back(std::move(turn));
    cached_tokens += static_cast<double>(request.cached_tokens.value_or(0));
    if (request.cached_tokens) reported_tokens += static_cast<double>(request.prompt_tokens);
  }
  Trace::Recorded& recorded = trace.recorded.emplace();
  if (first_tokens_ > 0)
    recorded.first_token = first_token_sum_ / static_cast<double>(first_tokens_);
  if (reported_tokens > 0) recorded.hit_rate = cached_tokens / reported_tokens;
  return trace;
}

}  // namespace baton::replay
