#pragma once

#include "engine.h"
#include "llama/api.h"

namespace baton::worker::llama {

// `identity` names the weights to the other end of a transfer. Throws a Failure.
std::unique_ptr<Engine> make_engine(llama_model& model, const std::string& identity,
                                    const Settings& settings);

}  // namespace baton::worker::llama
