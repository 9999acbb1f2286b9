#include "encoder.h"

namespace baton::tokenizer {
namespace {

// Fewer than most text has, so that the ids seldom outgrow their first allocation.
constexpr std::size_t kBytesPerToken = 3;

std::string_view slice(std::string_view text, ByteRange range) {
  return text.substr(range.begin, range.end - range.begin);
}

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

Encoder::Encoder(const Pipeline& pipeline)
    : pipeline_(pipeline), piece_encoder_(pipeline.model), first_sink_(&piece_encoder_) {
  const std::vector<SplitStep>& steps = pipeline.pre_tokenizer.steps;
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    runners_.push_back(std::make_unique<StepRunner>(*this, *step, *first_sink_));
    first_sink_ = runners_.back().get();
  }
}

Encoder::~Encoder() = default;

void Encoder::encode(const Passage& passage, std::vector<TokenId>& ids) {
  Rewriter rewriter(passage.text, passage.plain);
  pipeline_.normalizer.apply(rewriter);
  const std::string_view text = rewriter.text();
  const bool starts_prompt = passage.starts_prompt && rewriter.keeps_start();
  if (pipeline_.normalized_tokens.empty()) return encode_normalized(text, starts_prompt, ids);
  for (const Segment& segment : pipeline_.normalized_tokens.split(text, rewriter.marks())) {
    encode_normalized(slice(text, segment.text), starts_prompt && segment.text.begin == 0, ids);
    if (segment.token != kNoToken) ids.push_back(segment.token);
  }
}

void Encoder::encode_normalized(std::string_view text, bool starts_prompt,
                                std::vector<TokenId>& ids) {
  if (text.empty()) return;
  prompt_start_ = starts_prompt ? text.data() : nullptr;
  piece_encoder_.begin(text, ids);
  first_sink_->push(text);
  first_sink_->flush();
}

Result<std::vector<TokenId>> EncoderPool::encode(std::string_view text,
                                                 std::span<const ByteRange> plain,
                                                 const EncodePassage& encode_passage) {
  return catching([&] {
    // An encoder that throws may still hold pieces, so it does not go back.
    std::unique_ptr<Encoder> encoder = take_encoder();
    std::vector<TokenId> ids;
    ids.reserve(text.size() / kBytesPerToken);
    for (const auto& [range, token] : pipeline_.raw_tokens.split(text, plain)) {
      if (range.end > range.begin) {
        encode_passage(*encoder, {slice(text, range), clip(plain, range), range.begin == 0}, ids);
      }
      if (token != kNoToken) ids.push_back(token);
    }
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(encoder));
    return ids;
  });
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
