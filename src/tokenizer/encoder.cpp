#include "encoder.h"

#include "baton/base/budget.h"

#include "utf8.h"

namespace baton::tokenizer {
namespace {

// Fewer than most text has, so that the ids seldom outgrow their first allocation.
constexpr std::size_t kBytesPerToken = 3;

}  // namespace

// Feeds the pieces that it is given through one step of the pre-tokenizer.
class Encoder::StepRunner final : public PieceSink {
 public:
  StepRunner(const Encoder& encoder, const SplitStep& step, PieceSink& next)
      : encoder_(encoder), step_(step), next_(next) {}

 private:
  void consume(std::span<const std::string_view> pieces) override {
    for (const std::string_view piece : pieces) {
      step_(piece, piece.data() == encoder_.prompt_start_, next_);
    }
    next_.flush();
  }

  const Encoder& encoder_;
  const SplitStep& step_;
  PieceSink& next_;
};

class Encoder::WordEncoder final : public PieceSink {
 public:
  WordEncoder(const WordModel& model, PieceEncoder& out) : model_(model), out_(out) {}

 private:
  void consume(std::span<const std::string_view> pieces) override {
    std::vector<TokenId> ids;
    for (const std::string_view piece : pieces) model_(piece, ids);
    for (const TokenId id : ids) out_.append(id);
  }

  const WordModel& model_;
  PieceEncoder& out_;
};

Encoder::Encoder(const Pipeline& pipeline)
    : pipeline_(pipeline), piece_encoder_(pipeline.model), first_sink_(&piece_encoder_) {
  const auto put_first = [this](std::unique_ptr<PieceSink> sink) {
    first_sink_ = sinks_.emplace_back(std::move(sink)).get();
  };
  if (pipeline.word_model)
    put_first(std::make_unique<WordEncoder>(pipeline.word_model, piece_encoder_));
  const std::vector<SplitStep>& steps = pipeline.pre_tokenizer.steps;
  for (std::size_t i = steps.size(); i-- > 0;)
    put_first(std::make_unique<StepRunner>(*this, steps[i], *first_sink_));
}

Encoder::~Encoder() = default;

std::vector<TokenId> Encoder::encode(const Prompt& prompt, std::span<const Segment> segments) {
  std::vector<TokenId> ids;
  if (segments.empty()) return ids;
  ids.reserve(segments.size() +
              (segments.back().text.end - segments[0].text.begin) / kBytesPerToken);
  piece_encoder_.write_to(ids);
  for (const auto& [range, token] : segments) {
    if (range.end > range.begin) encode_raw(prompt, range);
    if (token != kNoToken) piece_encoder_.append(token);
  }
  piece_encoder_.settle();
  return ids;
}

void Encoder::encode_raw(const Prompt& prompt, ByteRange range) {
  Rewriter rewriter(slice(prompt.text, range), clip(prompt.plain, range));
  pipeline_.normalizer.apply(rewriter);
  const std::string_view text = rewriter.text();
  const bool starts_prompt = range.begin == 0 && rewriter.keeps_start();
  if (pipeline_.normalized_tokens.empty()) return encode_normalized(text, starts_prompt);
  for (const Segment& segment : pipeline_.normalized_tokens.split(text, rewriter.marks())) {
    encode_normalized(slice(text, segment.text), starts_prompt && segment.text.begin == 0);
    if (segment.token != kNoToken) piece_encoder_.append(segment.token);
  }
}

void Encoder::encode_normalized(std::string_view text, bool starts_prompt) {
  if (text.empty()) return;
  prompt_start_ = starts_prompt ? text.data() : nullptr;
  piece_encoder_.read_from(text);
  first_sink_->push(text);
  first_sink_->flush();
}

std::vector<Segment> EncoderPool::split(const Prompt& prompt, std::size_t from) const {
  Budget::spend(16 + prompt.text.size() / 4);
  return pipeline_.raw_tokens.split(prompt.text, prompt.plain, from);
}

std::vector<TokenId> EncoderPool::encode(const Prompt& prompt, std::span<const Segment> segments) {
  // An encoder that throws may still hold pieces, so it does not go back.
  std::unique_ptr<Encoder> encoder = take_encoder();
  std::vector<TokenId> ids = encoder->encode(prompt, segments);
  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(encoder));
  return ids;
}

std::unique_ptr<Encoder> EncoderPool::take_encoder() {
  if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
    std::unique_ptr<Encoder> encoder = std::move(idle_.back());
    idle_.pop_back();
    return encoder;
  }
  return std::make_unique<Encoder>(pipeline_);
}

}  // namespace baton::tokenizer
