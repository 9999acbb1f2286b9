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
  // How many hand-offs it takes.
  std::size_t runs() const { return prompts.size() * samples; }
  // The prompts of a batch are suspected apart.
  std::uint64_t fingerprint_of(std::size_t prompt) const { return fingerprint + prompt; }

  ServedModel& model;
  api::ReplyTerms terms;
  chat::TextOptions text;
  std::vector<PreparedPrompt> prompts;
  std::size_t samples = 1;  // that we draw of each; in passthrough the engine draws them all
  TenantShare tenant;
  bool has_tools = false;
  std::uint64_t fingerprint = 0;  // of its body and its tenant
};

// Parses, renders, tokenizes and hashes, or throws a Failure. These three run in the preparation
// pool, never on an I/O thread.
std::shared_ptr<const PreparedRequest> prepare(Context& context, const Tenant& tenant,
                                               api::Protocol protocol, std::string_view body);
// For a body that is a chat's if it has `messages`, and else a completion's. It may name a
// `tenant`.
std::shared_ptr<const PreparedRequest> prepare_either(Context& context, std::string_view body);
// The prompt that makes another worker go on after `output`. It is in tokens mode.
PreparedPrompt prepare_sequel(const PreparedPrompt& prompt, std::span<const TokenId> output,
                              const fleet::Roster& roster);

}  // namespace baton::server
