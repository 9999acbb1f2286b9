#pragma once

#include "baton/models/catalog.h"
#include "baton/net/http_exchange.h"

namespace baton::admin {

// The workers that each model with targets needs, and what that rests on.
net::Task<> serve_sizing(models::Catalog& models, net::HttpExchange& http);

}  // namespace baton::admin
