#pragma once

#include "baton/engines/adapter.h"
#include "baton/net/address.h"
#include "baton/net/task.h"
#include "baton/net/tls.h"

namespace baton::fleet {

// Asks a worker which engine it is. The error is `invalid` if it answers and is none that we know.
net::Task<Result<const engines::Adapter*>> detect_engine(net::Address worker, net::TlsContext tls);

}  // namespace baton::fleet
