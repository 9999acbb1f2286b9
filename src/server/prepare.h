#pragma once

#include "baton/api/openai_request.h"

#include "context.h"

namespace baton::server {

// A request after all the work that grows with its prompt.
struct PreparedRequest {
  ServedModel& model;
  api::RequestOptions options;
  std::shared_ptr<const routing::PromptBlocks> blocks;
  std::string ids_json;  // written once, for both legs
};

// These two throw a Failure. The fields last until this thread parses another body.
JsonFields parse_body(std::string_view body);
ServedModel& find_model(Context& context, std::string_view name);

// Parses, renders, tokenizes and hashes. It runs in the preparation pool, never on an I/O thread.
Result<std::shared_ptr<const PreparedRequest>> prepare(Context& context, api::Endpoint endpoint,
                                                       std::string_view body);

}  // namespace baton::server
