#pragma once

#include <vector>

#include "bpe.h"
#include "piece_sink.h"

namespace baton::tokenizer {

// Turns pieces into ids.
class PieceEncoder final : public PieceSink {
 public:
  explicit PieceEncoder(const Bpe& model) : model_(model) {}

  // The ids of the pieces that follow are appended to `ids`.
  void begin(std::vector<TokenId>& ids) { ids_ = &ids; }

 private:
  void consume(std::span<const std::string_view> pieces) override {
    for (const std::string_view piece : pieces) {
      if (const auto id = model_.find_whole(piece)) {
        ids_->push_back(*id);
      } else {
        model_.merge(piece, *ids_);
      }
    }
  }

  const Bpe& model_;
  std::vector<TokenId>* ids_ = nullptr;
};

}  // namespace baton::tokenizer
