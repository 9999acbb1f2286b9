#include "baton/base/prompt_ids.h"

#include "id_text.h"

namespace baton {

std::size_t IdSegment::bytes_for(std::size_t ids) {
  // With a vocabulary of six digits, and blocks of 16 tokens.
  constexpr std::size_t kTextAndHashBytes = 6;
  return sizeof(IdSegment) + ids * (sizeof(TokenId) + kTextAndHashBytes);
}

std::string_view IdSegment::json() const {
  const std::scoped_lock lock(mutex_);
  if (json_.empty()) {
    std::string text;
    append_ids(text, ids_);
    // It may be kept for long.
    text.shrink_to_fit();
    json_ = std::move(text);
  }
  return json_;
}

const IdSegment::Hashes& IdSegment::hashes(const std::function<Hashes()>& make) const {
  const std::scoped_lock lock(mutex_);
  if (!hashes_) hashes_ = make();
  return *hashes_;
}

void PromptIds::append(std::vector<TokenId> ids) {
  if (!ids.empty()) append(std::make_shared<const IdSegment>(std::move(ids)));
}

void PromptIds::append(Segment segment) {
  segments_.push_back(std::move(segment));
  size_ += segments_.back()->ids().size();
}

void PromptIds::append(const PromptIds& more) {
  for (const Segment& segment : more.segments_) append(segment);
}

std::vector<TokenId> PromptIds::to_vector() const {
  std::vector<TokenId> all;
  all.reserve(size_);
  for (const Segment& segment : segments_)
    all.insert(all.end(), segment->ids().begin(), segment->ids().end());
  return all;
}

std::vector<std::string_view> PromptIds::json() const {
  std::vector<std::string_view> pieces;
  pieces.reserve(segments_.size() + 2);
  pieces.emplace_back("[");
  for (const Segment& segment : segments_) pieces.push_back(segment->json());
  if (!empty()) pieces.back().remove_suffix(1);
  pieces.emplace_back("]");
  return pieces;
}

}  // namespace baton
