#pragma once

#include "baton/admin/routes.h"

// The admin port's /workers.
namespace baton::admin {

net::Task<> serve_workers(models::Catalog& models, net::HttpExchange& http);
// Gives the worker that the body names that standing. One with an engine or a role is added.
net::Task<> serve_worker_change(models::Catalog& models, const request::BodyReader& bodies,
                                const std::filesystem::path& directory, fleet::Standing standing,
                                net::HttpExchange& http);

}  // namespace baton::admin
