#pragma once

#include "baton/telemetry/request_record.h"

// The JSON of the admin port's /explain and /requests.
namespace baton::admin {

using telemetry::RequestRecord;

// For a request that was routed and not sent.
std::string write_decision(const RequestRecord& record);
// That, and what became of it.
std::string write_request(const RequestRecord& record);

}  // namespace baton::admin
