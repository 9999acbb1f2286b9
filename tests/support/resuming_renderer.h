#pragma once

#include <map>

#include "baton/jinja/resume.h"
#include "baton/jinja/template.h"

namespace baton::jinja::test {

// The text, with a mark before each byte that is a user's.
inline std::string with_origins(const Rendered& rendered, std::size_t end = std::string::npos) {
  std::string marked;
  auto range = rendered.user_text.begin();
  for (std::size_t at = 0; at < std::min(end, rendered.text.size()); ++at) {
    if (range != rendered.user_text.end() && range->end <= at) ++range;
    if (range != rendered.user_text.end() && range->begin <= at) marked += '_';
    marked += rendered.text[at];
  }
  return marked;
}

// Renders from the last checkpoint that is known, and puts the text before it back.
class ResumingRenderer {
 public:
  explicit ResumingRenderer(Template parsed, const Limits& limits = {})
      : parsed_(std::move(parsed)), limits_(limits) {}

  // These two give the text `with_origins`, or the error.
  std::string render_whole(const Variables& variables, const std::tm& now) const {
    const Result<Rendered> rendered = parsed_.render(variables, now, limits_);
    return rendered ? with_origins(*rendered) : "error: " + rendered.error().message;
  }

  std::string render(const Variables& variables, const std::tm& now, std::string_view salt = "") {
    std::string before;
    Resume resume{.salt = salt, .stretch_bytes = 1};
    resume.find = [&](const KeyedDigest& key) -> const Checkpoint* {
      const auto found = known_.find(key);
      if (found == known_.end()) return nullptr;
      ++resumed_;
      before = found->second.before;
      return &found->second.checkpoint;
    };
    const Result<Rendered> rest = parsed_.render(variables, now, limits_, 0, &resume);
    if (!rest) return "error: " + rest.error().message;
    if (resume.progress && !resume.progress->marks.empty()) {
      const auto& [offset, checkpoint] = resume.progress->marks.back();
      known_[resume.progress->key] = {checkpoint, before + with_origins(*rest, offset)};
    }
    return before + with_origins(*rest);
  }

  int resumed() const { return resumed_; }

 private:
  struct Known {
    Checkpoint checkpoint;
    std::string before;
  };

  Template parsed_;
  Limits limits_;
  std::map<KeyedDigest, Known> known_;
  int resumed_ = 0;
};

}  // namespace baton::jinja::test
