#pragma once

#include <memory>
#include <span>
#include <vector>

#include "baton/base/clock.h"
#include "baton/base/error.h"
#include "baton/base/ids.h"
#include "baton/transfer/pool.h"

#include "settings.h"

namespace baton::worker {

using kv::PageId;

struct Candidate {
  TokenId token;
  float logit;
};

// An engine's working state for one running request.
class Session {
 public:
  virtual ~Session() = default;

  // Makes `page` hold the cache of the computed tokens [begin, end), for others to read.
  virtual Result<> save_page(PageId page, std::size_t begin, std::size_t end) = 0;
};

// One session's part in a step.
struct Work {
  Session& session;
  std::span<const TokenId> prompt;
  std::span<const TokenId> tokens;  // to be computed
  std::size_t position;             // of the first of them
  std::span<const PageId> pages;    // the request's, from its start to past these tokens
  std::size_t output_tokens;        // generated so far; 0 during prefill
  bool wants_candidates;            // for the token after these
};

// Computes for one rank, on that rank's thread. It owns the memory of the rank's pages, and the
// scheduler decides what is in them.
class Engine {
 public:
  virtual ~Engine() = default;

  // One for each of the rank's shards. A page number addresses all of them.
  virtual std::span<const kv::Pool> pools() const = 0;

  // Starts a request whose first `tokens` are in `pages` already, from the cache or a transfer.
  virtual Result<std::unique_ptr<Session>> open(std::span<const PageId> pages,
                                                std::size_t tokens) = 0;

  // Returns how long the step is to take beyond its real time, which is zero for a real engine.
  virtual Result<Duration> step(std::span<const Work> batch) = 0;

  // The possible next tokens for an entry of the last batch.
  virtual void candidates(std::size_t entry, std::vector<Candidate>& out) = 0;
};

// The weights, which all ranks share.
class Model {
 public:
  virtual ~Model() = default;

  // Throws a Failure if it cannot.
  virtual std::unique_ptr<Engine> make_engine(const Settings& settings) const = 0;

  ModelFacts facts;
};

// These throw a Failure that names the cause. `text` is what the model's folder says of itself.
std::unique_ptr<Model> load_sim_model(const Options& options, const ModelText& text);
std::unique_ptr<Model> load_llama_model(const Options& options, const ModelText& text);

}  // namespace baton::worker
