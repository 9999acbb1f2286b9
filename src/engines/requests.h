#pragma once

#include "baton/base/json_writer.h"
#include "baton/engines/leg.h"

// What the engines' writers of requests have in common.
namespace baton::engines {

// The client's limit, or else all the room there is: the engines' own defaults are tiny. Nothing if
// only the engine knows how much room the images leave.
std::optional<std::size_t> output_limit(const Leg& leg);

// Each of a seeded request's samples has the next seed, or they would all be the same.
std::optional<std::int64_t> sample_seed(const Leg& leg);

// The engine's own route for a job in passthrough.
std::string_view openai_path(const Job& job);

// The settings that a model has defaults for. They are always sent, since not every route applies
// those. Each engine has its own number for "no top_k".
void write_distribution(JsonWriter& json, const generation::Sampling& sampling, int no_top_k);
// Those, and the other sampling fields that all three engines name alike.
void write_common_sampling(JsonWriter& json, const generation::Sampling& sampling, int no_top_k,
                           std::span<const TokenId> stop_tokens);

// Asks for a stream that ends with its usage, or for no stream.
void write_stream_fields(JsonWriter& json, bool streams, const Job& job);

// The client's own limits on the output, for passthrough.
void write_client_limits(JsonWriter& json, const generation::Sampling& sampling);

// Whether the client has set this one of the special fields.
bool has_field(const Job& job, std::string_view field);

// Whether the job has a field under which our ids for a chat are of no use.
bool engine_must_render(const Job& job);
// Whether the worker can be sent our ids for a chat in passthrough.
bool sends_chat_ids(const Leg& leg);

// Writes a value of a call's fields with no copy of it. `json` outlives the call.
void insert_value(JsonWriter& writer, Call& call, std::string_view json);
void insert_url(JsonWriter& writer, Call& call, const Image& image);
// Ends a call's fields with a prompt, which is JSON that outlives the call.
void end_with_prompt(JsonWriter& json, Call& call, std::string_view key, std::string_view prompt);
void end_with_prompt(JsonWriter& json, Call& call, std::string_view key, const PromptIds& ids);

}  // namespace baton::engines
