#pragma once

#include "baton/fleet/worker.h"

namespace baton::server {

// Has a prefill worker drop a cache that decode will not fetch. It is tried once, and a failure is
// only logged, since the cache's lease ends it too.
net::Task<> send_release(std::shared_ptr<const fleet::Worker> prefill, engines::Call release,
                         Duration timeout, std::string reply_id);

}  // namespace baton::server
