#pragma once

#include "baton/net/http_exchange.h"

namespace baton::admin {

// The files in status_page/, as one page that loads nothing but the admin port's own routes.
net::Task<> serve_status_page(net::HttpExchange& http);

}  // namespace baton::admin
