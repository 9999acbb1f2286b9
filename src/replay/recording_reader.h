#pragma once

#include <set>

#include <boost/unordered/unordered_flat_map.hpp>

#include "baton/base/json_fields.h"
#include "baton/replay/trace.h"

namespace baton::replay {

// Makes a trace from the lines of one or more recordings. Each method throws a Failure that gives
// the cause, but not the file's name.
class RecordingReader {
 public:
  // With no `model`, the recordings must have only one.
  explicit RecordingReader(std::optional<std::string> model) : model_(std::move(model)) {}

  static bool is_header(const JsonFields& line) { return line["baton_recording"].is_set(); }

  // The first line of a file must be a header.
  void add_line(const JsonFields& line);
  Trace finish() &&;

 private:
  static constexpr std::uint32_t kNoBlock = UINT32_MAX;

  // Prompts share the blocks of their common prefix here, as they do in a file.
  struct Block {
    std::uint64_t id;
    std::uint32_t parent;
    std::uint32_t depth;  // from 1
  };

  struct Request {
    double time = 0;
    std::size_t number = 0;  // in the order of the files
    std::size_t prompt_tokens = 0;
    std::size_t output_tokens = 0;
    std::optional<std::size_t> cached_tokens;
    bool failed = false;
    std::size_t block_size = 0;
    std::uint32_t last_block = kNoBlock;
  };

  std::uint32_t read_blocks(const JsonFields& line, std::size_t whole_blocks);
  std::size_t common_block_size() const;
  std::vector<std::uint64_t> blocks_of(const Request& request, std::size_t block_size) const;

  std::optional<std::string> model_;
  std::set<std::string, std::less<>> models_;
  std::vector<Block> blocks_;
  boost::unordered_flat_map<std::uint64_t, std::uint32_t> blocks_of_file_;  // by id
  std::vector<Request> requests_;
  double first_token_sum_ = 0;
  std::size_t first_tokens_ = 0;
};

}  // namespace baton::replay
