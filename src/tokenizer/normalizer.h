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
  // Such as NFC. They join no ASCII character to what comes before it.
  bool has_only_normal_forms() const;

 private:
  std::vector<Step> steps_;
};

}  // namespace baton::tokenizer
