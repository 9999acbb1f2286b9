#pragma once

#include <list>
#include <set>

#include "lender.h"
#include "sequence.h"
#include "transfer_ends.h"

namespace baton::worker {

struct RankStats {
  std::size_t running = 0;
  std::size_t waiting = 0;
  std::size_t waiting_tokens = 0;
  PageCounts pages;
  // Since the start.
  std::size_t prompt_tokens_computed = 0;
  std::size_t prompt_tokens_received = 0;
  std::size_t prompt_tokens_fetched = 0;
  std::size_t fetches_failed = 0;
  std::size_t tokens_generated = 0;
  std::string_view last_transport;  // of a hand-off that succeeded
};

// Runs one rank's requests, first come first served. Each step advances every running reply by a
// token and spends one chunk on prompts. It never waits; its owner calls, over and over:
//
//   poll(), then compute(), and once the step's time has passed, commit().
class Scheduler {
 public:
  // `on_transfer_change` is called from other threads when `poll` has something to do.
  Scheduler(const Settings& settings, Engine& engine, TransferEnds& transfers,
            kv::OnChange on_transfer_change);

  // Returns the port.
  std::uint16_t start_lending(const Lender::Endpoint& endpoint);
  // Answers the peers that want a prefix. `poll` does this too, but this may be called at any time.
  void serve_peers();

  // These three must not be called between `compute` and `commit`.
  void submit(Request request);
  void abort(RequestKey key);
  // Takes in what transfers have done, and starts the requests that there is room for.
  void poll();

  // Runs a step and returns its simulated time, or nothing if no request can advance.
  std::optional<Duration> compute();
  void commit();

  std::vector<Update> take_updates() { return std::exchange(updates_, {}); }
  std::vector<CacheEvent> take_events() { return pool_.take_events(); }
  RankStats stats() const;

 private:
  void note_transport(const TransferGroup& transfer);
  void check_transfer(Sequence& sequence);
  void check_fetch(Sequence& sequence);
  void admit_waiting();
  bool admit(Sequence& sequence);
  void keep_received(Sequence& sequence) const;
  bool begin_fetching(Sequence& sequence);
  TransferGroup expect(kv::Receiver& receiver, const kv::Peer& sender, kv::Manifest manifest,
                       const Sequence& sequence);
  void begin_computing(Sequence& sequence);
  bool reserve(Sequence& sequence, std::size_t tokens);
  std::size_t fit_chunk(std::size_t pending, std::size_t room) const;
  bool open_session(Sequence& sequence);
  void begin_decoding(Sequence& sequence);

  void commit_entry(Sequence& sequence, std::size_t entry);
  Result<> save_pages(Sequence& sequence);
  void emit(Sequence& sequence, TokenId token);
  void end(Sequence& sequence, Result<generation::FinishReason> ending,
           std::optional<TokenId> token = std::nullopt);
  // Whether there were any.
  bool drop_ended();

  const Settings& settings_;
  Engine& engine_;
  TransferEnds& transfers_;
  kv::OnChange on_transfer_change_;
  PagePool pool_;
  PageBudget budget_;
  std::optional<Lender> lender_;
  std::list<Sequence> sequences_;  // in order of arrival

  std::vector<Work> batch_;
  std::vector<Sequence*> batch_owners_;
  std::vector<Candidate> candidates_;
  std::vector<Update> updates_;
  RankStats totals_;
  std::set<std::string_view> logged_transports_;
};

}  // namespace baton::worker
