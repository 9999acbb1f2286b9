#include "scheduler.h"

#include <algorithm>

#include "baton/base/log.h"

#include "sampler.h"

namespace baton::worker {

using generation::FinishReason;
using Stage = Sequence::Stage;

Scheduler::Scheduler(const Settings& settings, Engine& engine, TransferEnds& transfers,
                     kv::OnChange on_transfer_change)
    : settings_(settings),
      engine_(engine),
      transfers_(transfers),
      on_transfer_change_(std::move(on_transfer_change)),
      pool_(settings.page_count, settings.page_tokens),
      budget_(settings.page_count) {
  for (const kv::Pool& shard : engine.pools()) {
    if (transfers.sender) transfers.sender->prepare(shard);
    if (transfers.receiver) transfers.receiver->prepare(shard);
    if (transfers.fetcher) transfers.fetcher->prepare(shard);
  }
}

std::uint16_t Scheduler::start_lending(const Lender::Endpoint& endpoint) {
  return lender_.emplace(endpoint, settings_, engine_.pools(), on_transfer_change_).port();
}

void Scheduler::serve_peers() {
  if (lender_) lender_->poll(pool_, budget_);
}

void Scheduler::submit(Request request) {
  Sequence& sequence = sequences_.emplace_back(std::move(request));
  if (settings_.role == Role::prefill) {
    const kv::Manifest manifest = sequence.manifest();
    sequence.transfer.emplace(engine_.pools(), [&](const kv::Pool& pool) {
      return transfers_.sender->offer(pool, manifest, on_transfer_change_);
    });
  }
}

void Scheduler::abort(RequestKey key) {
  const auto found =
      std::ranges::find(sequences_, key, [](const Sequence& s) { return s.request.key; });
  if (found == sequences_.end()) return;
  if (found->request.bootstrap && !found->transfer && found->stage == Stage::queued) {
    transfers_.refuse(*found->request.bootstrap, "the request was cancelled");
  }
  end(*found, fail(ErrorKind::cancelled, "Aborted"));
  sequences_.erase(found);
}

void Scheduler::poll() {
  serve_peers();
  for (Sequence& sequence : sequences_) {
    if (sequence.transfer) check_transfer(sequence);
    if (sequence.stage == Stage::fetching) check_fetch(sequence);
  }
  drop_ended();
  // One that fails as it is admitted leaves room for the next.
  do {
    admit_waiting();
  } while (drop_ended());
}

void Scheduler::note_transport(const TransferGroup& transfer) {
  totals_.last_transport = transfer.transport();
  if (!logged_transports_.insert(totals_.last_transport).second) return;
  const std::string reasons = transfer.passed_over();
  log::info("a cache moved by {}{}", totals_.last_transport,
            reasons.empty() ? "" : ", and not by " + reasons);
}

void Scheduler::check_transfer(Sequence& sequence) {
  const bool sends = settings_.role == Role::prefill;
  const kv::Phase phase = sequence.transfer->phase();
  if (phase == kv::Phase::succeeded) note_transport(*sequence.transfer);
  if (phase == kv::Phase::failed) {
    end(sequence, fail(ErrorKind::upstream, "{} transfer failed: {}", sends ? "Prefill" : "Decode",
                       sequence.transfer->error()));
  } else if (phase == kv::Phase::succeeded && sends) {
    end(sequence, FinishReason::length, sequence.tokens.back());
  } else if (phase == kv::Phase::succeeded) {
    begin_decoding(sequence);
  }
}

// Whatever a failed fetch has written to the pages is computed over.
void Scheduler::check_fetch(Sequence& sequence) {
  const kv::Phase phase = sequence.fetch->phase();
  if (phase < kv::Phase::succeeded) return;
  if (phase == kv::Phase::succeeded) {
    totals_.prompt_tokens_fetched += sequence.fetched_until - sequence.computed;
    sequence.computed = sequence.cached_tokens = sequence.fetched_until;
    keep_received(sequence);
  } else {
    ++totals_.fetches_failed;
    log::info("a prefix is computed, since it could not be fetched: {}", sequence.fetch->error());
  }
  sequence.fetch.reset();
  begin_computing(sequence);
}

// The whole pages that came from another rank are final as they are.
void Scheduler::keep_received(Sequence& sequence) const {
  sequence.saved_pages = sequence.computed / settings_.page_tokens;
  if (settings_.prefix_cache && sequence.may_be_cached)
    sequence.table->publish(std::span(sequence.tokens).first(sequence.computed));
}

void Scheduler::admit_waiting() {
  auto running =
      std::ranges::count_if(sequences_, [](const Sequence& s) { return s.stage != Stage::queued; });
  for (Sequence& sequence : sequences_) {
    if (sequence.stage != Stage::queued) continue;
    // Prefill spends nothing on a prompt that decode has no room for yet.
    if (sequence.transfer && sequence.transfer->phase() != kv::Phase::matched) continue;
    // Nothing overtakes a request that does not fit, or a long one could wait for ever.
    if (std::cmp_greater_equal(running++, settings_.max_running) || !admit(sequence)) return;
  }
}

bool Scheduler::admit(Sequence& sequence) {
  // The last token of the output is never computed, and on a prefill worker that is the first.
  const std::size_t output =
      settings_.role == Role::prefill ? 0 : *sequence.request.sampling.max_tokens - 1;
  if (!sequence.claim)
    sequence.claim.emplace(budget_, settings_.pages_for(sequence.prompt_tokens + output));
  if (!sequence.claim->grow_to(settings_.pages_for(sequence.prompt_tokens))) return false;

  PageTable& table = sequence.table.emplace(pool_, sequence.request.cache_salt);
  if (settings_.prefix_cache) {
    // The prompt's last token is always computed, since its logits are needed.
    sequence.computed = sequence.cached_tokens =
        table.reuse_prefix(std::span(sequence.tokens).first(sequence.prompt_tokens - 1));
    sequence.saved_pages = table.pages().size();
  }
  table.grow_to(settings_.pages_for(sequence.prompt_tokens));

  if (sequence.request.bootstrap && settings_.role != Role::prefill) {
    sequence.stage = Stage::receiving;
    sequence.transfer.emplace(expect(*transfers_.receiver, sequence.request.bootstrap->prefill,
                                     sequence.manifest(), sequence));
  } else if (!begin_fetching(sequence)) {
    begin_computing(sequence);
  }
  return true;
}

// Of the hinted pages, only those count that this prompt begins with, under its own salt.
bool Scheduler::begin_fetching(Sequence& sequence) {
  const std::optional<FetchHint>& hint = sequence.request.hint;
  if (!hint || !transfers_.fetcher) return false;
  const std::vector<Digest> own =
      generation::page_digests(std::span(sequence.tokens).first(sequence.prompt_tokens - 1),
                               settings_.page_tokens, sequence.request.cache_salt);
  const auto pages = static_cast<std::size_t>(
      std::ranges::mismatch(own, hint->page_hashes, {}, shorten).in1 - own.begin());
  if (pages <= sequence.saved_pages) return false;

  const Prefix prefix{own[pages - 1], pages * settings_.page_tokens, settings_.deterministic,
                      settings_.kv_type};
  const std::uint64_t room = random_u64();
  sequence.stage = Stage::fetching;
  sequence.fetched_until = prefix.tokens;
  transfers_.fetcher->ask({&hint->source, 1}, {room, prefix.encode()});
  sequence.fetch.emplace(
      expect(*transfers_.fetcher, hint->source, prefix.manifest(room), sequence));
  return true;
}

// Receives the manifest's tokens, apart from those that the sequence has.
TransferGroup Scheduler::expect(kv::Receiver& receiver, const kv::Peer& sender,
                                kv::Manifest manifest, const Sequence& sequence) {
  manifest.first_token = sequence.computed;
  const auto missing = sequence.table->pages()
                           .first(settings_.pages_for(manifest.token_count))
                           .subspan(sequence.saved_pages);
  return {engine_.pools(), [&](const kv::Pool& pool) {
            return receiver.expect({sender}, pool, manifest, {missing.begin(), missing.end()},
                                   on_transfer_change_);
          }};
}

void Scheduler::begin_computing(Sequence& sequence) {
  if (!open_session(sequence) || !sequence.transfer) return;
  sequence.transfer->set_pages({sequence.table->pages().begin(), sequence.table->pages().end()});
  sequence.transfer->mark_ready(sequence.computed);
}

bool Scheduler::open_session(Sequence& sequence) {
  auto session = engine_.open(sequence.table->pages(), sequence.computed);
  if (!session) {
    end(sequence, std::unexpected(session.error()));
    return false;
  }
  sequence.session = std::move(*session);
  sequence.stage = Stage::computing;
  return true;
}

void Scheduler::begin_decoding(Sequence& sequence) {
  const auto first = FirstToken::decode(sequence.transfer->metadata(), settings_.model.vocab_size);
  sequence.transfer.reset();
  if (!first) return end(sequence, std::unexpected(first.error()));
  totals_.prompt_tokens_received += sequence.prompt_tokens - sequence.computed;
  sequence.computed = sequence.prompt_tokens;
  sequence.cached_tokens = first->cached_tokens;
  // A later request with a seed must not build on pages that depend on prefill's batching.
  sequence.may_be_cached = first->is_exact || !settings_.deterministic;
  keep_received(sequence);
  if (open_session(sequence)) emit(sequence, first->token);
}

bool Scheduler::reserve(Sequence& sequence, std::size_t tokens) {
  const std::size_t pages = settings_.pages_for(tokens);
  if (!sequence.claim->grow_to(pages)) return false;
  sequence.table->grow_to(pages);
  return true;
}

// A deterministic worker never cuts a page in two, since the cut would depend on other requests.
std::size_t Scheduler::fit_chunk(std::size_t pending, std::size_t room) const {
  if (pending <= room) return pending;
  return settings_.deterministic ? room - room % settings_.page_tokens : room;
}

std::optional<Duration> Scheduler::compute() {
  batch_.clear();
  batch_owners_.clear();
  std::size_t chunk_left = settings_.chunk_tokens;
  for (Sequence& sequence : sequences_) {
    if (sequence.stage != Stage::computing) continue;
    const std::size_t pending = sequence.tokens.size() - sequence.computed;
    const std::size_t count = sequence.is_prefilling() ? fit_chunk(pending, chunk_left) : pending;
    if (count == 0 || !reserve(sequence, sequence.computed + count)) continue;
    if (sequence.is_prefilling()) chunk_left -= count;
    batch_owners_.push_back(&sequence);
    batch_.push_back({.session = *sequence.session,
                      .prompt = std::span(sequence.tokens).first(sequence.prompt_tokens),
                      .tokens = std::span(sequence.tokens).subspan(sequence.computed, count),
                      .position = sequence.computed,
                      .pages = sequence.table->pages(),
                      .output_tokens = sequence.output_tokens(),
                      .wants_candidates = count == pending});
  }
  if (batch_.empty()) return std::nullopt;

  const Result<Duration> duration = engine_.step(batch_);
  if (duration) return *duration;
  for (Sequence* sequence : batch_owners_) end(*sequence, std::unexpected(duration.error()));
  batch_.clear();
  return Duration::zero();
}

void Scheduler::commit() {
  for (std::size_t entry = 0; entry < batch_.size(); ++entry)
    commit_entry(*batch_owners_[entry], entry);
  drop_ended();
}

void Scheduler::commit_entry(Sequence& sequence, std::size_t entry) {
  const Work& work = batch_[entry];
  if (sequence.is_prefilling()) totals_.prompt_tokens_computed += work.tokens.size();
  sequence.computed += work.tokens.size();
  if (const auto saved = save_pages(sequence); !saved) {
    return end(sequence, std::unexpected(saved.error()));
  }
  // Each chunk travels while the next one is computed.
  if (sequence.transfer) sequence.transfer->mark_ready(sequence.computed);
  if (!work.wants_candidates) return;

  engine_.candidates(entry, candidates_);
  const TokenId token =
      sample(candidates_, sequence.request.sampling, sequence.tokens, sequence.prompt_tokens);
  ++totals_.tokens_generated;
  if (!sequence.transfer) return emit(sequence, token);

  sequence.tokens.push_back(token);
  sequence.transfer->seal(
      FirstToken{token, sequence.cached_tokens, settings_.deterministic}.encode());
  sequence.session.reset();
  sequence.stage = Stage::sending;
}

// Saves the pages that the cache or a transfer will read: the full ones, and a prompt's last.
Result<> Scheduler::save_pages(Sequence& sequence) {
  const bool caches = settings_.prefix_cache && sequence.may_be_cached;
  if (!caches && !sequence.transfer) return {};
  const std::size_t page_tokens = settings_.page_tokens;
  const bool with_partial = sequence.transfer && !sequence.is_prefilling();
  // Tokens that were computed one at a time can round differently than they would in a prompt.
  const std::size_t tokens = settings_.deterministic
                                 ? std::min(sequence.computed, sequence.prompt_tokens)
                                 : sequence.computed;
  const std::size_t pages = with_partial ? settings_.pages_for(tokens) : tokens / page_tokens;
  for (; sequence.saved_pages < pages; ++sequence.saved_pages) {
    const std::size_t begin = sequence.saved_pages * page_tokens;
    auto saved = sequence.session->save_page(sequence.table->pages()[sequence.saved_pages], begin,
                                             std::min(begin + page_tokens, tokens));
    if (!saved) return saved;
  }
  if (caches) sequence.table->publish(std::span(sequence.tokens).first(tokens));
  return {};
}

void Scheduler::emit(Sequence& sequence, TokenId token) {
  sequence.tokens.push_back(token);
  if (const auto reason = sequence.finish_reason()) return end(sequence, *reason, token);
  updates_.push_back({sequence.request.key, token, sequence.cached_tokens});
}

void Scheduler::end(Sequence& sequence, Result<FinishReason> ending, std::optional<TokenId> token) {
  sequence.stage = Stage::ended;
  updates_.push_back({sequence.request.key, token, sequence.cached_tokens, std::move(ending)});
}

bool Scheduler::drop_ended() {
  return sequences_.remove_if(
             [](const Sequence& sequence) { return sequence.stage == Stage::ended; }) > 0;
}

RankStats Scheduler::stats() const {
  RankStats stats = totals_;
  stats.pages = pool_.counts();
  for (const Sequence& sequence : sequences_) {
    const bool waits = sequence.stage == Stage::queued;
    ++(waits ? stats.waiting : stats.running);
    if (waits) stats.waiting_tokens += sequence.prompt_tokens;
  }
  return stats;
}

}  // namespace baton::worker
