#pragma once

#include <functional>
#include <vector>

#include "baton/base/json_fields.h"

#include "rewriter.h"

namespace baton::tokenizer {

// The `normalizer` of a tokenizer.json.
class Normalizer {
 public:
  using Step = std::function<void(Rewriter&)>;

  Normalizer() = default;
  explicit Normalizer(const JsonFields& file);

  void apply(Rewriter& rewriter) const;

 private:
  std::vector<Step> steps_;
};

}  // namespace baton::tokenizer
