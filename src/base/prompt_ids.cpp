#include "baton/base/prompt_ids.h"

#include "id_text.h"

namespace baton {

namespace {

// As JSON with a vocabulary of six digits, or as numbers with room to spare.
constexpr std::size_t kSegmentBytesPerId = 7;

}  // namespace

IdSegment::IdSegment(std::vector<TokenId> ids) : size_(ids.size()), ids_(std::move(ids)) {
  if (ids_.capacity() * sizeof(TokenId) > size_ * kSegmentBytesPerId) ids_.shrink_to_fit();
}

std::size_t IdSegment::bytes_for(std::size_t ids) {
  return sizeof(IdSegment) + ids * kSegmentBytesPerId;
}

std::vector<TokenId> IdSegment::ids() const {
  const std::scoped_lock lock(mutex_);
  return json_.empty() ? ids_ : read_ids(json_, size_);
}

std::string_view IdSegment::json() const {
  const std::scoped_lock lock(mutex_);
  if (json_.empty()) {
    std::string text;
    append_ids(text, ids_);
    json_ = std::move(text);
    ids_ = std::vector<TokenId>();
  }
  return json_;
}

const IdSegment::Hashes& IdSegment::hashes(std::size_t block_size, const MakeHashes& make) const {
  const std::scoped_lock lock(mutex_);
  for (const auto& [size, kept] : hashes_) {
    if (size == block_size) return kept;
  }
  return hashes_
      .emplace_front(block_size, json_.empty() ? make(ids_) : make(read_ids(json_, size_)))
      .second;
}

void PromptIds::append(std::vector<TokenId> ids) {
  if (!ids.empty()) append(std::make_shared<const IdSegment>(std::move(ids)));
}

void PromptIds::append(Segment segment) {
  segments_.push_back(std::move(segment));
  size_ += segments_.back()->size();
}

void PromptIds::append(const PromptIds& more) {
  for (const Segment& segment : more.segments_) append(segment);
}

std::vector<TokenId> PromptIds::to_vector() const {
  std::vector<TokenId> all;
  all.reserve(size_);
  for (const Segment& segment : segments_) {
    const std::vector<TokenId> ids = segment->ids();
    all.insert(all.end(), ids.begin(), ids.end());
  }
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
