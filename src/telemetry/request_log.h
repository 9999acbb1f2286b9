#pragma once

#include "baton/telemetry/request_record.h"

namespace baton::telemetry {

// Writes the line of a request that has ended.
void log_request(const RequestRecord& record, bool is_warning);

}  // namespace baton::telemetry
