#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <vector>

#include "baton/base/error.h"

#include "piece_encoder.h"
#include "pipeline.h"

namespace baton::tokenizer {

// The text between two added tokens that match before normalizing. Its ids depend on these fields
// and on nothing else.
struct Passage {
  std::string_view text;
  std::vector<ByteRange> plain;
  bool starts_prompt = false;
};

// Takes passages through a pipeline. Serves one thread at a time.
class Encoder {
 public:
  explicit Encoder(const Pipeline& pipeline);
  ~Encoder();

  void encode(const Passage& passage, std::vector<TokenId>& ids);

 private:
  class StepRunner;

  void encode_normalized(std::string_view text, bool starts_prompt, std::vector<TokenId>& ids);

  const Pipeline& pipeline_;
  PieceEncoder piece_encoder_;
  std::vector<std::unique_ptr<StepRunner>> runners_;
  PieceSink* first_sink_;
  const char* prompt_start_ = nullptr;
};

// A pipeline with its encoders: as many as have been busy at once.
class EncoderPool {
 public:
  using EncodePassage = std::function<void(Encoder&, const Passage&, std::vector<TokenId>&)>;

  explicit EncoderPool(Pipeline pipeline) : pipeline_(std::move(pipeline)) {}

  const Pipeline& pipeline() const { return pipeline_; }

  // Cuts out the added tokens, and has `encode_passage` append the ids of what lies between.
  Result<std::vector<TokenId>> encode(std::string_view text, std::span<const ByteRange> plain,
                                      const EncodePassage& encode_passage);

 private:
  std::unique_ptr<Encoder> take_encoder();

  const Pipeline pipeline_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Encoder>> idle_;
};

}  // namespace baton::tokenizer
