#pragma once

#include <array>
#include <span>
#include <string_view>

namespace baton::tokenizer {

// Takes the pieces that a text is split into. They are handled in batches, which bounds memory
// and lets the lookups of many pieces overlap. A piece must stay valid until the next flush.
class PieceSink {
 public:
  static constexpr std::size_t kBatchSize = 256;

  virtual ~PieceSink() = default;

  // `piece` is not empty.
  void push(std::string_view piece) {
    room_for(1)[0] = piece;
    commit(1);
  }

  // Where to write up to `count` pieces, which `commit` then adds.
  std::string_view* room_for(std::size_t count) {
    if (size_ + count > kBatchSize) flush();
    return &batch_[size_];
  }
  void commit(std::size_t count) { size_ += count; }

  void flush() {
    consume({batch_.data(), size_});
    size_ = 0;
  }

 private:
  virtual void consume(std::span<const std::string_view> pieces) = 0;

  std::array<std::string_view, kBatchSize> batch_;
  std::size_t size_ = 0;
};

}  // namespace baton::tokenizer
