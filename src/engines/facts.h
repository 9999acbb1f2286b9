#pragma once

#include "baton/base/json_fields.h"
#include "baton/engines/adapter.h"

// What the engines' readers of facts have in common.
namespace baton::engines {

inline constexpr std::int64_t kMaxPort = 65535;
inline constexpr std::int64_t kMaxRanks = 4096;

// The body of an answer with status 200, or else a missing value. It lasts as long as `parser`.
Json parse_answer(JsonParser& parser, const Answers& answers, std::string_view path);

// A version that does not begin with numbers is taken for a recent one.
bool is_before(std::string_view version, std::array<int, 3> release);

// Of a ZeroMQ endpoint such as "tcp://*:5557".
std::optional<std::uint16_t> port_of(Json endpoint);
// Empty if it names no other machine, as with a wildcard or a loopback address.
std::string host_of(Json endpoint);

// The body of a request to tokenize kVocabularySample, and the ids in an answer to one.
std::string_view sample_request();
std::vector<TokenId> read_sample_ids(const Answers& answers, std::string_view path);
// From an object that has the keys of a config.json.
void read_model_type(Json config, ReportedModel& model);

// Sets the model's name, its context length and the adapters from the answer to kModelsPath.
void read_model_list(const Answers& answers, WorkerFacts& facts);

// Applies the claims that mean the same for every engine.
void apply_claims(const WorkerClaims& claims, WorkerFacts& facts);

}  // namespace baton::engines
