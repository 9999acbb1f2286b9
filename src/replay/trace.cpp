#include "baton/replay/trace.h"

#include <algorithm>
#include <map>

#include "baton/base/file.h"
#include "baton/base/json_fields.h"
#include "baton/base/text.h"
#include "baton/replay/recording.h"

#include "line_reader.h"
#include "recording_reader.h"
#include "trace_limits.h"

namespace baton::replay {
namespace {

constexpr std::size_t kMooncakeBlockSize = 512;
constexpr std::size_t kLongestWekaPrompt = 262'144;
constexpr double kLongestThinkSeconds = 60;

std::size_t read_count(const JsonFields& fields, std::string_view key, std::int64_t min,
                       std::int64_t max) {
  return static_cast<std::size_t>(fields.required_integer(key, min, max));
}

// Mooncake gives the last, partial block an id too. No cache would hold that block.
std::vector<std::uint64_t> read_whole_blocks(const JsonFields& request, std::size_t prompt_tokens,
                                             std::size_t block_size) {
  if (!request["hash_ids"].is_set()) request.reject("hash_ids", "is required");
  const std::vector<Json> ids = request.array("hash_ids");
  const std::size_t whole = prompt_tokens / block_size;
  if (ids.size() != whole && ids.size() != whole + 1) {
    request.reject("hash_ids", fmt::format("has {} ids, but {} tokens make {} whole blocks of {}",
                                           ids.size(), prompt_tokens, whole, block_size));
  }
  std::vector<std::uint64_t> blocks;
  blocks.reserve(whole);
  for (std::size_t i = 0; i < whole; ++i) {
    auto id = ids[i].unsigned_integer();
    if (!id) id = ids[i].integer();  // A 64-bit hash is often written with a sign.
    if (!id) {
      request.reject("hash_ids", fmt::format("must hold integers, and entry {} is not one", i));
    }
    blocks.push_back(*id);
  }
  return blocks;
}

class TraceBuilder {
 public:
  void add_line(const JsonFields& line) {
    const bool is_weka = line["requests"].is_set();
    if (!is_weka && !line["input_length"].is_set() && !line["timestamp"].is_set()) {
      throw_invalid(
          "this is neither a Mooncake request (timestamp, input_length, output_length, hash_ids) "
          "nor a WEKA conversation (block_size, requests)");
    }
    if (lines_ > 0 && is_weka != is_weka_) {
      throw_invalid("Mooncake requests and WEKA conversations cannot be mixed in one file");
    }
    is_weka_ = is_weka;
    ++lines_;
    if (is_weka) {
      add_weka(line);
    } else {
      add_mooncake(line);
    }
  }

  Trace finish() && {
    take_arrivals();
    if (trace_.conversations.empty()) {
      if (trace_.left_out == 0) throw_invalid("the trace has no requests");
      throw_invalid("every prompt is over {} tokens, so none is left", kLongestWekaPrompt);
    }
    return std::move(trace_);
  }

 private:
  void add_mooncake(const JsonFields& request) {
    const auto milliseconds = request.number("timestamp", 0, kMaxTime);
    if (!milliseconds) request.reject("timestamp", "is required");
    Turn turn{.prompt_tokens = read_count(request, "input_length", 1, kMaxTokens),
              .output_tokens = read_count(request, "output_length", 0, kMaxTokens)};
    turn.blocks = read_whole_blocks(request, turn.prompt_tokens, kMooncakeBlockSize);
    trace_.block_size = kMooncakeBlockSize;
    arrivals_.emplace(*milliseconds, std::move(turn));
    if (arrivals_.rbegin()->first - arrivals_.begin()->first > kMaxDays * 86'400'000) {
      request.reject("timestamp",
                     fmt::format("is in milliseconds, and over {} days from another", kMaxDays));
    }
  }

  // Time starts at the first arrival, or a slice of a longer trace would begin with an idle fleet.
  void take_arrivals() {
    for (auto& [milliseconds, turn] : arrivals_) {
      turn.delay = (milliseconds - arrivals_.begin()->first) / 1000;
      trace_.conversations.emplace_back().turns.push_back(std::move(turn));
    }
  }

  void add_weka(const JsonFields& line) {
    const std::size_t block_size = read_count(line, "block_size", 1, kMaxBlockSize);
    if (trace_.block_size != 0 && block_size != trace_.block_size) {
      line.reject("block_size",
                  fmt::format("is {}, but earlier lines have {}", block_size, trace_.block_size));
    }
    trace_.block_size = block_size;
    // An odd multiplier puts each line's ids far from those of every other line.
    const bool shares_ids = line.string("hash_id_scope") == "global";
    add_conversation(line, shares_ids ? 0 : lines_ * 0x9e3779b97f4a7c15);
  }

  void add_conversation(const JsonFields& parent, std::uint64_t id_offset) {
    Conversation conversation{.has_start = false};
    for (const JsonFields& request : parent.objects("requests")) {
      if (request["requests"].is_set()) {  // a subagent
        add_conversation(request, id_offset);
        continue;
      }
      // A request's think time is the pause before it.
      const double think_seconds = request.number("think_time", -kMaxTime, kMaxTime).value_or(0);
      Turn turn{.delay = std::clamp(think_seconds, 0.0, kLongestThinkSeconds),
                .prompt_tokens = read_count(request, "in", 1, kMaxTokens),
                .output_tokens = read_count(request, "out", 0, kMaxTokens)};
      if (turn.prompt_tokens > kLongestWekaPrompt) {
        ++trace_.left_out;
        continue;
      }
      if (conversation.turns.empty()) turn.delay = 0;
      turn.blocks = read_whole_blocks(request, turn.prompt_tokens, trace_.block_size);
      for (std::uint64_t& id : turn.blocks) id += id_offset;
      conversation.turns.push_back(std::move(turn));
    }
    if (!conversation.turns.empty()) trace_.conversations.push_back(std::move(conversation));
  }

  Trace trace_;
  std::multimap<double, Turn> arrivals_;  // Mooncake's, with ties in the file's order
  std::uint64_t lines_ = 0;
  bool is_weka_ = false;
};

JsonFields parse_line(JsonParser& parser, std::string_view text) {
  const Result<Json> json = parser.parse(text);
  if (json && json->is_object()) return JsonFields(*json);
  if (!is_utf8(text) || text.contains('\0')) {
    throw_invalid("this is not UTF-8 text or gzip; unpack it, or save it as UTF-8");
  }
  throw_invalid("each line must be one whole JSON object, but this is {}",
                json ? describe(json->type()) : json.error().message);
}

// Reads files in any of the formats.
class TraceReader {
 public:
  explicit TraceReader(const std::optional<std::string>& model)
      : has_model_(model.has_value()), recording_(model) {}

  void read_file(const std::filesystem::path& path, bool must_be_recording) {
    LineReader lines(path);
    is_recording_ = must_be_recording;
    bool is_first = true;
    const auto outcome = catching([&] {
      while (const auto line = lines.next()) {
        const std::string_view text = trimmed(without_byte_order_mark(*line));
        if (text.empty()) continue;
        // The daemon was killed, ran out of disk, or is writing that line now.
        if (is_recording_ && !lines.had_newline() && !parser_.parse(text)) return;
        add_line(parse_line(parser_, text), std::exchange(is_first, false));
      }
    });
    if (!outcome) throw_invalid("line {}: {}", lines.number(), outcome.error().message);
  }

  void read_folder(const std::filesystem::path& folder) {
    const std::vector<std::filesystem::path> files = recording_files(folder);
    if (files.empty())
      throw_invalid("this folder has no recordings, which are named traffic-*.jsonl");
    for (const std::filesystem::path& file : files) {
      const auto outcome = catching([&] { read_file(file, true); });
      // A running daemon may have deleted it since.
      if (!outcome && is_present(file))
        throw_invalid("{}: {}", file.filename().string(), outcome.error().message);
    }
  }

  Trace finish() && {
    if (is_recording_) return std::move(recording_).finish();
    if (has_model_) throw_invalid("--model is for baton's own recordings, and this is none");
    return std::move(builder_).finish();
  }

 private:
  void add_line(const JsonFields& line, bool is_first) {
    if (is_first && RecordingReader::is_header(line)) {
      is_recording_ = true;
    } else if (is_first && is_recording_) {
      throw_invalid("a recording must begin with a line that has 'baton_recording'");
    }
    if (is_recording_) {
      recording_.add_line(line);
    } else {
      builder_.add_line(line);
    }
  }

  bool has_model_;
  bool is_recording_ = false;
  JsonParser parser_;
  TraceBuilder builder_;
  RecordingReader recording_;
};

}  // namespace

Result<Trace> Trace::load(const std::filesystem::path& path,
                          const std::optional<std::string>& model) {
  auto trace = catching([&] {
    TraceReader reader(model);
    std::error_code ignored;
    if (std::filesystem::is_directory(path, ignored)) {
      reader.read_folder(path);
    } else {
      reader.read_file(path, false);
    }
    return std::move(reader).finish();
  });
  if (!trace) return fail(ErrorKind::invalid, "{}: {}", path.string(), trace.error().message);
  return trace;
}

}  // namespace baton::replay
