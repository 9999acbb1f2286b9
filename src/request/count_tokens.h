#pragma once

#include "baton/models/served_model.h"
#include "baton/request/access.h"

namespace baton::request {

// The body of the reply to Anthropic's /v1/messages/count_tokens. Throws a Failure.
std::string count_tokens(const JsonFields& body, const models::ServedModel& model,
                         const Caller& caller);

}  // namespace baton::request
