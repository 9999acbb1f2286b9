#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>

#include <boost/unordered/unordered_flat_map.hpp>

#include "baton/chat/model.h"
#include "baton/jinja/resume.h"

#include "prompt_format.h"

namespace baton::chat {

// Spares a conversation's next turn the rendering of its history. It keeps where a rendering can
// resume, and which of the tokenizer's chunks come before that place. Safe from many threads at
// once.
class HistoryCache {
 public:
  HistoryCache(tokenizer::PrefixCache& chunks, std::size_t max_bytes)
      : chunks_(chunks), max_bytes_(max_bytes) {}

  // Always the ids that rendering and encoding all of the conversation gives.
  EncodedChat encode(const PromptFormat& format, const Conversation& conversation,
                     const std::tm& now, std::string_view salt);

  std::size_t held_bytes() const { return held_bytes_; }
  // Of text that did not have to be rendered, in all.
  std::size_t skipped_bytes() const { return skipped_bytes_; }

 private:
  struct Entry {
    std::size_t bytes() const;

    std::string salt;  // is in the key too, but tenants are kept apart by a plain comparison
    jinja::Checkpoint checkpoint;
    tokenizer::PrefixCache::Prefix prefix;
    std::size_t overlap = 0;  // how much of the prefix comes after the checkpoint
  };

  std::shared_ptr<const Entry> find(const KeyedDigest& key);
  void keep(jinja::Progress progress, tokenizer::PrefixCache::Begun begun, std::string_view salt);

  tokenizer::PrefixCache& chunks_;
  const std::size_t max_bytes_;
  std::mutex mutex_;
  boost::unordered_flat_map<KeyedDigest, std::shared_ptr<const Entry>> entries_;
  // The oldest is dropped first, since a conversation that goes on soon has a newer one.
  std::deque<KeyedDigest> order_;
  std::atomic<std::size_t> held_bytes_ = 0;
  std::atomic<std::size_t> skipped_bytes_ = 0;
};

}  // namespace baton::chat
