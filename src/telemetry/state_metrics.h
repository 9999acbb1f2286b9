#pragma once

#include "baton/telemetry/metrics.h"

namespace baton::telemetry {

// The metrics that are read afresh for each scrape, so that a rank that is gone leaves no series.
net::Task<std::string> render_state(ServerStatus server, models::Catalog& models);

}  // namespace baton::telemetry
