#pragma once

#include "baton/engines/adapter.h"
#include "baton/fleet/worker.h"
#include "baton/net/address.h"
#include "baton/net/task.h"
#include "baton/net/tls.h"

namespace baton::fleet {

// Asks a worker which engine it is. The error is `invalid` if it answers and is none that we know.
net::Task<Result<const engines::Adapter*>> detect_engine(net::Address worker, net::TlsContext tls);

// Lists the workers that some entries of a config stand for, each time that it is called. It
// blocks. With no workers, the error says why.
using WorkerLister = std::function<Result<std::vector<WorkerConfig>>()>;
WorkerLister make_worker_lister(const std::vector<WorkerConfig>& entries);

}  // namespace baton::fleet
