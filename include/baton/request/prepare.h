#pragma once

#include "baton/api/pooling.h"
#include "baton/api/reply_writer.h"
#include "baton/chat/reply_text.h"
#include "baton/models/catalog.h"
#include "baton/reply/sinks.h"
#include "baton/request/access.h"

namespace baton::request {

// A request after all the work that grows with its prompts.
struct PreparedRequest {
  // How many choices are dispatched.
  std::size_t choices() const { return prompts.size() * samples; }
  std::uint64_t fingerprint_of(std::size_t prompt) const { return fingerprint + prompt; }

  models::ServedModel& model;
  api::ReplyTerms terms;
  chat::TextOptions text;  // in passthrough, with only the stop strings that we match ourselves
  chat::ReplyPlan plan;
  std::vector<std::shared_ptr<const dispatch::Work>> prompts;
  std::vector<reply::PromptToEcho> echoes;          // by prompt, if the replies are to repeat them
  std::optional<engines::ImagePrompt> with_images;  // its one prompt, in tokens mode
  std::size_t samples = 1;  // that we draw of each; in passthrough the engine draws them all
  std::size_t bytes = 0;    // that the prompts take
  // We rendered it, and in passthrough the engine renders it again.
  bool is_rendered_twice = false;
  bool has_tools = false;
  std::uint64_t fingerprint = 0;  // of its body and its tenant
};

// Reads, renders, tokenizes and hashes, or throws a Failure. Call it through a BodyReader.
PreparedRequest prepare(const models::NamedModel& named, const Caller& caller,
                        api::Protocol protocol, const JsonFields& body, std::string_view request_id,
                        const api::Stored* stored = nullptr);

// A batch to embed or to rank, in parts that are dispatched apart.
struct PreparedBatch {
  struct Part {
    std::size_t first_input = 0;
    std::shared_ptr<const dispatch::Work> work;
  };

  models::ServedModel& model;
  api::PoolingTerms terms;
  std::vector<Part> parts;
  std::size_t inputs = 0;
  std::size_t tokens = 0;
  std::size_t parts_at_once = 1;
  std::uint64_t fingerprint = 0;  // of its body and its tenant
};

// Likewise.
PreparedBatch prepare_batch(const models::NamedModel& named, const Caller& caller,
                            generation::Task task, const JsonFields& body);

}  // namespace baton::request
