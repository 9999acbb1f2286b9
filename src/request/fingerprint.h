#pragma once

#include "baton/base/hash.h"
#include "baton/models/served_model.h"
#include "baton/request/access.h"

namespace baton::request {

// Of a body and its tenant. Each of its `prompts` has this plus its index. Throws a Failure if one
// of them has killed workers.
inline std::uint64_t take_fingerprint(std::string_view body, const Caller& caller,
                                      const models::ServedModel& model, std::size_t prompts) {
  const std::uint64_t fingerprint = hash_bytes(std::as_bytes(std::span(body)), caller.share.id);
  for (std::size_t prompt = 0; prompt < prompts; ++prompt) {
    if (model.backend.shared->quarantine.holds(fingerprint + prompt, Clock::now()))
      throw Failure(dispatch::Quarantine::refusal());
  }
  return fingerprint;
}

}  // namespace baton::request
