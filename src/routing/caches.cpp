#include "caches.h"

#include <algorithm>

namespace baton::routing {
namespace {

// What a block in the host's memory is worth against one on the GPU.
constexpr float kLowerTierWorth = 0.75F;
// Room for the tiers that a rank offloads to, whose size it does not tell.
constexpr std::size_t kIndexedPerGpuBlock = 16;
// For a worker that does not tell its capacity. It is below the ledger's guess, since a cache that
// is taken for too large promises hits that never come.
constexpr std::size_t kUnknownCacheTokens = 1 << 20;

}  // namespace

void Caches::reset(TargetId target, const WorkerSpec* spec) {
  targets_.resize(std::max<std::size_t>(targets_.size(), target + 1));
  Known& known = targets_[target];
  for (const auto& [rank, cache] : known.caches) {
    shelves_.at(known.block_size).index.reset(cache, 0);
    spare_caches_[known.block_size].push_back(cache);
  }
  expected_.forget(target);
  std::erase(modelled_, target);
  known = {};
  if (spec == nullptr || !spec->block_size) return;

  known.block_size = *spec->block_size;
  known.capacity_blocks = spec->capacity_tokens.value_or(kUnknownCacheTokens) / known.block_size;
  known.has_events = spec->has_events;
  known.hides_checkpoints = spec->hides_checkpoints;
  shelves_.try_emplace(known.block_size);
  if (!spec->events_show_salt) known.witness.emplace();
  // Decode workers are commonly run without events, so that is no cause for an alert.
  const bool lacks_events = !known.has_events && spec->role != Role::decode;
  audit(target, [&](CacheAudit& audit) {
    if (lacks_events) audit.note_no_events();
  });
}

CacheId Caches::cache_of(TargetId target, std::size_t rank) {
  Known& known = targets_[target];
  if (const auto found = known.caches.find(rank); found != known.caches.end()) return found->second;

  Shelf& shelf = shelves_.at(known.block_size);
  std::vector<CacheId>& spare = spare_caches_[known.block_size];
  if (spare.empty()) {
    spare.push_back(shelf.owners.size());
    shelf.owners.emplace_back();
    shelf.block_credits.emplace_back();
  }
  const CacheId cache = spare.back();
  spare.pop_back();
  shelf.owners[cache] = target;
  shelf.index.reset(cache, known.capacity_blocks * kIndexedPerGpuBlock, known.hides_checkpoints);
  return known.caches[rank] = cache;
}

std::shared_ptr<CacheFollower> Caches::follower(TargetId target, std::size_t rank) {
  const std::size_t block_size = targets_[target].block_size;
  if (block_size == 0) return nullptr;
  return shelves_.at(block_size).index.follower(cache_of(target, rank));
}

void Caches::apply(TargetId target, std::size_t rank, CacheFollower& follower) {
  Known& known = targets_[target];
  const auto cache = known.caches.find(rank);
  if (cache == known.caches.end()) return;
  BlockIndex& index = shelves_.at(known.block_size).index;
  if (index.follower(cache->second).get() != &follower) return;
  BlockIndex::SaltOf salt_of;
  if (known.witness) salt_of = std::bind_front(&SaltWitness::salt_of, &*known.witness);
  const BlockIndex::Applied applied = index.apply(cache->second, salt_of);
  if (applied.has_cleared) expected_.forget(target);
  audit(target, [&](CacheAudit& audit) { audit.note_events(applied.has_gpu_stores); });
}

// Runs `work` on a target's audit, and acts on what that then says.
template <class Work>
void Caches::audit(TargetId target, Work work) {
  Known& known = targets_[target];
  if (known.block_size == 0) return;
  const CacheAudit::Alerts before = known.audit.alerts();
  work(known.audit);
  for (std::size_t i = 0; i < before.size(); ++i) {
    if (before[i] != known.audit.alerts()[i])
      changes_.push_back({target, static_cast<Alert>(i), !before[i]});
  }

  const auto block_credit =
      static_cast<float>(known.audit.trust() * static_cast<double>(known.block_size));
  for (const auto& [rank, cache] : known.caches)
    shelves_.at(known.block_size).block_credits[cache] = block_credit;

  const bool needs_model = !known.has_events || !known.audit.events_are_of_use();
  if (needs_model == known.model.has_value()) return;
  known.model.reset();
  std::erase(modelled_, target);
  if (!needs_model) return;
  known.model.emplace(known.capacity_blocks);
  modelled_.push_back(target);
}

Hits Caches::look_up(const PromptBlocks& prompt, Expecting expecting, TimePoint now) {
  Hits hits{std::vector<std::uint32_t>(targets_.size()), std::vector<float>(targets_.size()),
            std::vector<std::uint32_t>(targets_.size())};
  const auto guess = [&](TargetId target, std::size_t tokens, std::optional<double> line_key = {}) {
    const auto credit =
        static_cast<float>(targets_[target].audit.trust() * static_cast<double>(tokens));
    if (credit <= hits.credits[target]) return;
    hits.credits[target] = credit;
    hits.tokens[target] = std::max<std::uint32_t>(hits.tokens[target], tokens);
    hits.guesses.emplace_back(target, line_key);
  };
  expected_.expire(now);
  for (auto& [block_size, shelf] : shelves_) {
    const auto hashes = prompt.reusable(block_size);
    shelf.index.set_time(now);
    shelf.index.match(hashes, prompt.tail(block_size), shelf.overlap);
    for (CacheId cache = 0; cache < shelf.owners.size(); ++cache) {
      const std::uint32_t blocks = shelf.overlap.in_any_tier[cache];
      const auto on_gpu = static_cast<float>(shelf.overlap.on_gpu[cache]);
      const float worth = on_gpu + kLowerTierWorth * (static_cast<float>(blocks) - on_gpu);
      const TargetId target = shelf.owners[cache];
      hits.credits[target] = std::max(hits.credits[target], worth * shelf.block_credits[cache]);
      hits.held[target] = std::max<std::uint32_t>(hits.held[target], blocks * block_size);
      hits.tokens[target] = std::max(hits.tokens[target], hits.held[target]);
    }
    for (const CacheId cache : shelf.overlap.hold_tail)
      guess(shelf.owners[cache], prompt.tokens() - 1);

    if (expecting == Expecting::none) continue;
    for (const auto& [entry, blocks] : expected_.closest(hashes)) {
      if (!entry->line_key || expecting == Expecting::sent_or_waiting)
        guess(entry->target, blocks * block_size, entry->line_key);
    }
  }
  for (const TargetId target : modelled_) {
    const Known& known = targets_[target];
    const std::size_t tokens =
        known.model->match(prompt.reusable(known.block_size)) * known.block_size;
    hits.held[target] = std::max<std::uint32_t>(hits.held[target], tokens);
    guess(target, tokens);
  }
  return hits;
}

std::optional<BlockHash> Caches::branch_point(TargetId target, const PromptBlocks& prompt,
                                              std::size_t hit) const {
  const std::size_t block_size = targets_[target].block_size;
  if (block_size == 0) return std::nullopt;
  const auto hashes = prompt.reusable(block_size);
  const std::size_t blocks = hit / block_size;
  return blocks > 0 && blocks < hashes.size() ? std::optional(hashes[blocks - 1]) : std::nullopt;
}

std::optional<double> Hits::provider_key(TargetId target) const {
  std::optional<double> key;
  for (const auto& [guessed, line_key] : guesses) {
    if (guessed == target) key = line_key;
  }
  return key;
}

void Caches::note_waiting(RequestId id, TargetId target, const Request& request, double line_key) {
  expected_.add(id, {request.prompt, targets_[target].block_size, target, line_key});
}

void Caches::note_sent(RequestId id, TargetId target, const Request& request, TimePoint now) {
  expected_.add(id, {request.prompt, targets_[target].block_size, target});
  note_held(target, *request.prompt);
  note_coming(target, request, now);
}

void Caches::note_held(TargetId target, const PromptBlocks& prompt) {
  Known& known = targets_[target];
  if (known.model) known.model->use(prompt.hashes(known.block_size));
}

void Caches::note_coming(TargetId target, const Request& request, TimePoint now) {
  Known& known = targets_[target];
  const auto opening = request.prompt->opening(known.block_size);
  if (known.witness && opening)
    known.witness->note_sent(*opening, request.prompt->salt(), request.salt_is_sent, now);
}

void Caches::expect_events(EventMark sent, std::size_t prompt_tokens, std::size_t hit,
                           TimePoint now) {
  const Known& known = targets_[sent.target];
  // Some engines do not announce the block that holds the last token.
  if (known.has_events && prompt_tokens > hit + 2 * known.block_size)
    audit(sent.target, [&](CacheAudit& audit) { audit.expect_events(sent.announcements, now); });
}

void Caches::compare_hits(TargetId target, std::size_t predicted, std::size_t reported) {
  audit(target, [&](CacheAudit& audit) { audit.compare(predicted, reported); });
}

void Caches::note_other_block_size(TargetId target) {
  audit(target, [](CacheAudit& audit) { audit.note_other_block_size(); });
}

std::vector<double> Caches::sole_tokens(std::span<const CacheOwner> owners, TimePoint now) {
  std::vector<double> tokens(owners.size());
  for (auto& [block_size, shelf] : shelves_) {
    std::vector<CacheOwner> by_cache;
    by_cache.reserve(shelf.owners.size());
    for (const TargetId target : shelf.owners) by_cache.push_back(owners[target]);
    shelf.index.set_time(now);
    const std::vector<double> blocks = shelf.index.sole_blocks(by_cache);
    for (CacheId cache = 0; cache < blocks.size(); ++cache)
      tokens[shelf.owners[cache]] += blocks[cache] * static_cast<double>(block_size);
  }
  return tokens;
}

void Caches::describe(TargetId target, RankStatus& status) const {
  const Known& known = targets_[target];
  status.trust = known.audit.trust();
  status.alerts = known.audit.alerts();
  status.indexed_blocks = known.model ? known.model->size() : 0;
  for (const auto& [rank, cache] : known.caches) {
    const BlockIndex::CacheStats stats = shelves_.at(known.block_size).index.stats(cache);
    status.indexed_blocks += stats.blocks;
    status.orphan_blocks += stats.orphans;
  }
}

}  // namespace baton::routing
