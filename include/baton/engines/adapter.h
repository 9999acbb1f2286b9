#pragma once

#include <map>
#include <memory>
#include <span>

#include "baton/base/json_writer.h"
#include "baton/engines/events.h"
#include "baton/engines/leg.h"
#include "baton/routing/load.h"

namespace baton::engines {

inline constexpr std::string_view kHealthPath = "/health";
inline constexpr std::string_view kModelsPath = "/v1/models";

struct Answer {
  int status = 0;
  std::string body;
};

// By the probe's path.
using Answers = std::map<std::string_view, Answer>;

// A request that tells us something about a worker.
struct Probe {
  std::string_view path;
  bool required = false;  // it must answer with 200
  std::string_view method = "GET";
  std::string_view body;
  bool (*is_wanted)(const Answers& earlier) = nullptr;  // always, if it is null
};

// The adapters in an answer to kModelsPath.
std::vector<LoraAdapter> read_listed_adapters(std::string_view body);

// What is known of an engine before any worker has answered.
struct EngineTraits {
  using Names = std::vector<std::string_view>;

  std::string_view name;
  std::string_view detection_path = kModelsPath;  // whose answer tells it from the others
  std::string_view owner;                         // the `owned_by` of its models there
  Names config_keys;                              // of a worker, that only this engine takes

  // If so, decode is called with the ticket in prefill's reply. If not, both are called at once.
  // A ticket with a `contact` lets later requests to its rank call both at once too.
  bool legs_run_in_turn = false;
  std::string_view load_path;    // where it tells its ranks' load, if that is cheap
  std::string_view events_path;  // where it is asked for its KV events, if it publishes none
  bool lists_adapters = true;
  std::string_view tokenize_path = "/tokenize";
  bool tokenizes_chats = true;         // on that route, and not only text
  bool lower_priority_first = false;   // what its own clients mean by `priority`
  std::string_view hit_report_advice;  // for a worker that tells no cache hits

  // The fields of SpecialFields that its OpenAI routes honour: both of them, or only one.
  Names fields;
  Names chat_fields;
  Names completion_fields;
};

// All that is known of one engine. It touches no socket, and keeps no state.
class Adapter {
 public:
  explicit Adapter(EngineTraits known) : traits(std::move(known)) {}
  virtual ~Adapter() = default;

  static std::span<const Adapter* const> all();
  static std::vector<std::string_view> names();
  // `name` is one of those.
  static const Adapter& named(std::string_view name);

  // Whether a worker that gave this answer to `detection_path` runs this engine.
  virtual bool recognises(Json answer) const;
  bool honours(std::string_view field, bool is_chat) const;

  virtual std::span<const Probe> probes() const = 0;
  // Throws a Failure if the worker cannot be used. Answers can hold keys, and are never quoted.
  virtual WorkerFacts read_facts(const Answers& answers, const WorkerClaims& claims,
                                 std::string_view model_type) const = 0;

  // For a worker that has not answered yet: the best that it could turn out to be.
  virtual WorkerFacts presume_facts(const WorkerClaims& claims, std::string_view model_type) const;

  // For an engine that has a `load_path`, and for one that has an `events_path`.
  virtual std::vector<routing::ReportedLoad> read_load(std::string_view /*body*/,
                                                       const WorkerFacts& /*facts*/) const {
    return {};
  }
  virtual std::unique_ptr<PolledEvents> make_event_reader(std::size_t /*page_size*/) const {
    return nullptr;
  }

  virtual IdUse id_use(const Job& job, const WorkerFacts& facts) const;

  Call write_call(const Leg& leg) const;
  // `leg` must outlive the reader.
  std::unique_ptr<LegReader> make_reader(const Leg& leg) const;
  // Nothing if closing the connection is what stops a leg.
  virtual std::optional<Call> write_abort(const Leg& /*leg*/) const { return std::nullopt; }
  // For the prefill worker and rank that gave the ticket. Nothing if it has no `release`.
  virtual std::optional<Call> write_release(const Leg& /*prefill*/,
                                            const Ticket& /*ticket*/) const {
    return std::nullopt;
  }
  // For the decode worker that has refused this leg, if the refusal leaves prefill's cache pinned.
  virtual std::optional<Call> write_after_refusal(const Leg& /*decode*/) const {
    return std::nullopt;
  }
  // For `baton check`: a request to a worker that takes hand-offs, and what is wrong by its reply.
  virtual std::optional<Call> write_decode_trial(const WorkerFacts& /*facts*/) const {
    return std::nullopt;
  }
  virtual std::optional<std::string> judge_decode_trial(Json /*reply*/) const {
    return std::nullopt;
  }
  // Corrects an error that the engine wrongly lays on the request.
  virtual void assign_blame(const Leg& /*leg*/, Error& /*error*/) const {}

  const EngineTraits traits;

 private:
  virtual Call write_generation(const Leg& leg) const = 0;
  virtual std::unique_ptr<LegReader> make_generation_reader(const Leg& leg) const = 0;
  // What it takes beyond the fields that all engines name alike, for embedding or ranking.
  virtual void add_pooling_fields(const Leg& /*leg*/, JsonWriter& /*json*/, Call& /*call*/) const {}
};

// Drops from a worker's facts what only generating needs. Throws a Failure if it cannot do `task`.
void fit_to_task(generation::Task task, WorkerFacts& facts);

}  // namespace baton::engines
