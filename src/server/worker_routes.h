#pragma once

#include "context.h"

// The admin port's /workers.
namespace baton::server {

net::Task<> serve_workers(Context& context, net::HttpExchange& http);
// Gives the worker that the body names that standing. A body with more than a url adds one.
net::Task<> serve_worker_change(Context& context, fleet::Standing standing,
                                net::HttpExchange& http);

}  // namespace baton::server
