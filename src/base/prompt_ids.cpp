#include "baton/base/prompt_ids.h"

#include "id_text.h"

namespace baton {

namespace {

// As JSON with a vocabulary of six digits, or as numbers with room to spare.
constexpr std::size_t kSegmentBytesPerId = 7;
// For two block sizes of 16 tokens or more.
constexpr std::size_t kHashBytesPerId = 1;

}  // namespace

IdSegment::IdSegment(std::vector<TokenId> ids) : size_(ids.size()), ids_(std::move(ids)) {
  if (ids_.capacity() * sizeof(TokenId) > size_ * kSegmentBytesPerId) ids_.shrink_to_fit();
}

std::size_t IdSegment::bytes_for(std::size_t ids) {
  return sizeof(IdSegment) + ids * (kSegmentBytesPerId + kHashBytesPerId);
}

std::vector<TokenId> IdSegment::copy_ids() const {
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

std::shared_ptr<const IdSegment::Hashes> IdSegment::hashes(std::size_t block_size,
                                                           std::uint64_t context,
                                                           const MakeHashes& make) const {
  const std::scoped_lock lock(mutex_);
  Kept& kept = kept_[block_size];
  if (!kept.hashes || kept.context != context) {
    Hashes made = json_.empty() ? make(ids_) : make(read_ids(json_, size_));
    kept = {context, std::make_shared<const Hashes>(std::move(made))};
  }
  return kept.hashes;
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
    const std::vector<TokenId> ids = segment->copy_ids();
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
