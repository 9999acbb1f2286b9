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
};

// A reply that is not streamed.
std::string write_reply(const ReplyHeading& heading, std::string_view text,
                        generation::FinishReason finish, const generation::Usage& usage);

// Appends the server-sent events of a streamed reply.
class EventWriter {
 public:
  EventWriter(const ReplyHeading& heading, bool include_usage);

  // Writes nothing for empty text, except a chat's opening role.
  void write_text(std::string& out, std::string_view text);
  void write_end(std::string& out, generation::FinishReason finish, const generation::Usage& usage);

 private:
  void begin_choice(std::string& out) const;
  void end_choice(std::string& out, std::string_view finish_json) const;

  Endpoint endpoint_;
  bool include_usage_;
  bool begun_ = false;
  std::string event_start_;  // the part that every event repeats
};

std::string write_error(const Error& error);
// For a stream that has begun. No [DONE] follows, so that no client takes it for a clean end.
std::string write_error_event(const Error& error);

std::string write_model_list(std::span<const std::string_view> names, std::int64_t created);

}  // namespace baton::api
