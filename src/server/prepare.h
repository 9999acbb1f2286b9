#pragma once

#include "baton/api/openai_request.h"
#include "baton/api/reply_writer.h"

#include "context.h"

namespace baton::server {

struct PreparedPrompt {
  engines::Job job;
  routing::Request routing;
  chat::ReplyPlan plan;
  // We rendered it, and in passthrough the engine renders it again.
  bool rendered_twice = false;
};

// A request after all the work that grows with its prompts.
struct PreparedRequest {
  ServedModel& model;
  api::ReplyTerms terms;
  chat::TextOptions text;
  std::vector<PreparedPrompt> prompts;
  std::size_t samples = 1;  // that we draw of each; in passthrough the engine draws them all
  bool has_tools = false;
};

struct NamedModel {
  ServedModel& model;
  std::string adapter;
};

// These two throw a Failure. The fields last until this thread parses another body.
JsonFields parse_body(std::string_view body);
// `name` is a model's, an adapter's, or "model:adapter".
NamedModel find_model(Context& context, std::string_view name);

// As `prepare`, for a body that is a chat's if it has `messages`, and else a completion's.
Result<std::shared_ptr<const PreparedRequest>> prepare_either(Context& context,
                                                              std::string_view body);

// Parses, renders, tokenizes and hashes. It runs in the preparation pool, never on an I/O thread.
Result<std::shared_ptr<const PreparedRequest>> prepare(Context& context, api::Protocol protocol,
                                                       std::string_view body);

}  // namespace baton::server
