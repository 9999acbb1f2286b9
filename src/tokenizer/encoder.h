#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <vector>

#include "baton/base/error.h"

#include "piece_encoder.h"
#include "pipeline.h"

namespace baton::tokenizer {

// The arguments of Tokenizer::encode.
struct Prompt {
  std::string_view text;
  std::span<const ByteRange> plain;
};

// Takes text through a pipeline. Serves one thread at a time.
class Encoder {
 public:
  explicit Encoder(const Pipeline& pipeline);
  ~Encoder();

  // `segments` come from the added tokens that match before normalizing. The ids of one depend on
  // its text, the plain ranges in it, whether it starts the prompt, and nothing else.
  std::vector<TokenId> encode(const Prompt& prompt, std::span<const Segment> segments);

 private:
  class StepRunner;
  class WordEncoder;

  void encode_raw(const Prompt& prompt, ByteRange range);
  void encode_normalized(std::string_view text, bool starts_prompt);

  const Pipeline& pipeline_;
  PieceEncoder piece_encoder_;
  std::vector<std::unique_ptr<PieceSink>> sinks_;
  PieceSink* first_sink_;
  const char* prompt_start_ = nullptr;
};

// A pipeline with its encoders: as many as have been busy at once.
class EncoderPool {
 public:
  explicit EncoderPool(Pipeline pipeline) : pipeline_(std::move(pipeline)) {}

  const Pipeline& pipeline() const { return pipeline_; }
  // Only while nothing is being encoded.
  Pipeline& pipeline() { return pipeline_; }

  // Cuts the prompt at its added tokens, and charges the Budget for encoding all of it.
  std::vector<Segment> split(const Prompt& prompt, std::size_t from = 0) const;
  // For some of those segments. Throws a Failure.
  std::vector<TokenId> encode(const Prompt& prompt, std::span<const Segment> segments);

 private:
  std::unique_ptr<Encoder> take_encoder();

  Pipeline pipeline_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Encoder>> idle_;
};

}  // namespace baton::tokenizer
