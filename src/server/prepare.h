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

// Parses, renders, tokenizes and hashes. It runs in the preparation pool, never on an I/O thread.
Result<std::shared_ptr<const PreparedRequest>> prepare(Context& context, api::Endpoint endpoint,
                                                       std::string_view body);

}  // namespace baton::server
