#include "history_cache.h"

#include <algorithm>

#include "baton/base/budget.h"

namespace baton::chat {

std::size_t HistoryCache::Entry::bytes() const {
  constexpr std::size_t kNodeBytes = 128;
  std::size_t bytes =
      kNodeBytes + sizeof(Entry) + salt.size() + std::span(prefix.chunks).size_bytes();
  for (const auto& change : checkpoint.changes) bytes += sizeof change + change.text.size();
  return bytes;
}

EncodedChat HistoryCache::encode(const PromptFormat& format, const Conversation& conversation,
                                 const std::tm& now, std::string_view salt) {
  std::shared_ptr<const Entry> entry;
  tokenizer::PrefixCache::Begun begun;
  jinja::Resume resume{.salt = salt};
  resume.find = [&](const KeyedDigest& key) -> const jinja::Checkpoint* {
    entry = find(key);
    if (!entry || entry->salt != salt) return nullptr;
    std::optional<PromptIds> ids = chunks_.recall(entry->prefix);
    if (!ids) return nullptr;
    begun = {entry->prefix, std::move(*ids), entry->overlap};
    return &entry->checkpoint;
  };
  PromptText end = format.resume(conversation, now, resume);
  const std::size_t skipped = begun.prefix.text_bytes - begun.offset;
  Budget::require_text(skipped + end.text.size());
  skipped_bytes_ += skipped;

  const std::size_t settled_bytes = resume.progress ? resume.progress->settled_bytes : 0;
  PromptIds ids = chunks_.encode_rest(begun, end.text, end.plain, salt, settled_bytes);
  if (resume.progress) keep(std::move(*resume.progress), std::move(begun), salt);
  return {std::move(ids), std::move(end)};
}

std::shared_ptr<const HistoryCache::Entry> HistoryCache::find(const KeyedDigest& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(key);
  return found != entries_.end() ? found->second : nullptr;
}

void HistoryCache::keep(jinja::Progress progress, tokenizer::PrefixCache::Begun begun,
                        std::string_view salt) {
  // Chunks do not end where passes do, so the next rendering starts a little before the last one
  // ends.
  const auto after =
      std::ranges::lower_bound(progress.marks, begun.offset, {}, &jinja::Progress::Mark::offset);
  if (after == progress.marks.begin()) return;
  auto& [offset, checkpoint] = *std::prev(after);
  begun.prefix.chunks.shrink_to_fit();
  auto entry = std::make_shared<const Entry>(Entry{std::string(salt), std::move(checkpoint),
                                                   std::move(begun.prefix), begun.offset - offset});

  const std::scoped_lock lock(mutex_);
  // In this order, a failed allocation leaves no entry that is never dropped.
  if (!entries_.contains(progress.key)) order_.push_back(progress.key);
  std::shared_ptr<const Entry>& place = entries_[progress.key];
  held_bytes_ += entry->bytes();
  if (const auto replaced = std::exchange(place, std::move(entry)))
    held_bytes_ -= replaced->bytes();
  for (; held_bytes_ > max_bytes_; order_.pop_front()) {
    const auto oldest = entries_.find(order_.front());
    if (oldest == entries_.end()) continue;
    held_bytes_ -= oldest->second->bytes();
    entries_.erase(oldest);
  }
}

}  // namespace baton::chat
