#pragma once

#include "engine.h"
#include "llama/api.h"

namespace baton::worker::llama {

// `identity` names the weights to the other end of a transfer. Both engines have the same pages.
// These throw a Failure.
std::unique_ptr<Engine> make_batching_engine(llama_model& model, const std::string& identity,
                                             const Settings& settings);
std::unique_ptr<Engine> make_deterministic_engine(llama_model& model, const std::string& identity,
                                                  const Settings& settings);

}  // namespace baton::worker::llama
