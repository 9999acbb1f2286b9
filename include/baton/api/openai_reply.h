#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "baton/api/openai_request.h"
#include "baton/generation/outcome.h"

namespace baton::api {

struct ReplyHeading {
  Endpoint endpoint;
  std::string_view request_id;
  std::string_view model;
  std::int64_t created;

  std::string reply_id() const;
};

// What the model said, in a whole reply or in one event.
struct ReplyPiece {
  std::string_view text;
  std::string_view logprobs_json;  // empty if there are none
};

// A reply that is not streamed.
std::string write_reply(const ReplyHeading& heading, ReplyPiece piece,
                        generation::FinishReason finish, const generation::Usage& usage);

// Appends the server-sent events of a streamed reply.
class EventWriter {
 public:
  EventWriter(const ReplyHeading& heading, bool include_usage);

  // Writes nothing for an empty piece, except a chat's opening role.
  void write_piece(std::string& out, ReplyPiece piece);
  void write_end(std::string& out, generation::FinishReason finish, const generation::Usage& usage);

 private:
  void begin_choice(std::string& out) const;
  void end_choice(std::string& out, std::string_view finish_json,
                  std::string_view logprobs_json = "") const;

  Endpoint endpoint_;
  bool include_usage_;
  bool begun_ = false;
  std::string event_start_;  // the part that every event repeats
};

std::string write_error(const Error& error);
// For a stream that has begun. No [DONE] follows, so that no client takes it for a clean end.
std::string write_error_event(const Error& error);

struct ModelCard {
  std::string name;
  std::optional<std::string> parent;  // for an adapter
};

std::string write_model_list(std::span<const ModelCard> cards, std::int64_t created);

}  // namespace baton::api
