#pragma once

#include <map>
#include <memory>
#include <span>

#include "baton/engines/leg.h"
#include "baton/routing/load.h"

namespace baton::engines {

inline constexpr std::string_view kHealthPath = "/health";
inline constexpr std::string_view kModelsPath = "/v1/models";

// A request that tells us something about a worker.
struct Probe {
  std::string_view path;
  bool required = false;  // it must answer with 200
  std::string_view method = "GET";
  std::string_view body;
};

struct Answer {
  int status = 0;
  std::string body;
};

// By the probe's path.
using Answers = std::map<std::string_view, Answer>;

// The adapters in an answer to kModelsPath.
std::vector<LoraAdapter> read_listed_adapters(std::string_view body);

// Which engine gave these answers to kEngineProbes, if it is one that we know.
inline constexpr std::array<std::string_view, 2> kEngineProbes{"/server_info", kModelsPath};
std::optional<Engine> detect_engine(const Answers& answers);

// One engine's protocol. It touches no socket, and keeps no state.
class Adapter {
 public:
  virtual ~Adapter() = default;

  static const Adapter& of(Engine engine);

  virtual std::span<const Probe> probes() const = 0;
  // Throws a Failure if the worker cannot be used. Answers can hold keys, and are never quoted.
  virtual WorkerFacts read_facts(const Answers& answers, const WorkerClaims& claims,
                                 std::string_view model_type) const = 0;

  // For a worker that has not answered yet: the best that it could turn out to be.
  virtual WorkerFacts presume_facts(const WorkerClaims& claims, std::string_view model_type) const;

  // Where it tells its ranks' load. Empty if it has no cheap way to.
  virtual std::string_view load_path() const { return ""; }
  virtual std::vector<routing::ReportedLoad> read_load(std::string_view /*body*/,
                                                       const WorkerFacts& /*facts*/) const {
    return {};
  }

  // Whether it has no publisher of its own, and is asked for its KV events.
  virtual bool polls_events() const { return false; }
  virtual bool lists_adapters() const { return true; }
  // Whether its OpenAI routes use our ids in place of rendering a chat, however it was started.
  virtual bool takes_our_ids() const { return false; }

  // If so, decode is called with the ticket in prefill's reply. If not, both are called at once.
  virtual bool legs_run_in_turn() const = 0;
  virtual Call write_call(const Leg& leg) const = 0;
  // `leg` must outlive the reader.
  virtual std::unique_ptr<LegReader> make_reader(const Leg& leg) const = 0;
  // Nothing if closing the connection is what stops a leg.
  virtual std::optional<Call> write_abort(const Leg& /*leg*/) const { return std::nullopt; }
  // For the prefill worker and rank that gave the ticket. Nothing if it has no `release`.
  virtual std::optional<Call> write_release(const Leg& /*prefill*/,
                                            const Ticket& /*ticket*/) const {
    return std::nullopt;
  }
  // Corrects an error that the engine wrongly lays on the request.
  virtual void assign_blame(const Leg& /*leg*/, Error& /*error*/) const {}
};

}  // namespace baton::engines
