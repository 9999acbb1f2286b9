#pragma once

#include <string>

#include "baton/api/request.h"

// vLLM's routes /tokenize and /detokenize. Each returns its reply's body, or throws a Failure.
namespace baton::api {

std::string tokenize(const JsonFields& body, const chat::Model& model, std::string_view tenant,
                     EngineRoute route, std::optional<std::size_t> context_tokens);
std::string detokenize(const JsonFields& body, const chat::Model& model);

}  // namespace baton::api
