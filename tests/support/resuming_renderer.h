#pragma once

#include <map>

#include "baton/jinja/resume.h"
#include "baton/jinja/template.h"

namespace baton::jinja::test {

// The text, with a mark before each byte that is a user's.
inline std::string with_origins(const Rendered& rendered, std::size_t begin = 0,
                                std::size_t end = std::string::npos) {
  std::string marked;
  auto range = rendered.user_text.begin();
  for (std::size_t at = begin; at < std::min(end, rendered.text.size()); ++at) {
    while (range != rendered.user_text.end() && range->end <= at) ++range;
    if (range != rendered.user_text.end() && range->begin <= at) marked += '_';
    marked += rendered.text[at];
  }
  return marked;
}

// Renders from the last checkpoint that is known, and puts all of the settled text back.
class ResumingRenderer {
 public:
  explicit ResumingRenderer(Template parsed, const Limits& limits = {},
                            std::size_t stretch_bytes = 1)
      : parsed_(std::move(parsed)), limits_(limits), stretch_bytes_(stretch_bytes) {}

  // These two give the text `with_origins`, or the error.
  std::string render_whole(const Variables& variables, const std::tm& now) const {
    const Result<Rendered> rendered = parsed_.render(variables, now, limits_);
    return rendered ? with_origins(*rendered) : "error: " + rendered.error().message;
  }

  std::string render(const Variables& variables, const std::tm& now, std::string_view salt = "") {
    Known start;
    Resume resume{.salt = salt, .stretch_bytes = stretch_bytes_};
    resume.find = [&](const KeyedDigest& key) -> const Checkpoint* {
      const auto found = known_.find(key);
      if (found == known_.end()) return nullptr;
      ++resumed_;
      start = found->second;
      return &start.checkpoint;
    };
    const Result<Rendered> rest = parsed_.render(variables, now, limits_, 0, &resume);
    if (!rest) return "error: " + rest.error().message;
    if (const auto& progress = resume.progress; progress && !progress->marks.empty()) {
      const auto& [offset, checkpoint] = progress->marks.back();
      known_[progress->key] = {
          checkpoint, start.settled + with_origins(*rest, start.overlap, progress->settled_bytes),
          progress->settled_bytes - offset};
    }
    return start.settled + with_origins(*rest, start.overlap);
  }

  int resumed() const { return resumed_; }

 private:
  struct Known {
    Checkpoint checkpoint;
    std::string settled;
    std::size_t overlap = 0;  // of that, what comes after the checkpoint
  };

  Template parsed_;
  Limits limits_;
  std::size_t stretch_bytes_;
  std::map<KeyedDigest, Known> known_;
  int resumed_ = 0;
};

}  // namespace baton::jinja::test
