#pragma once

#include "baton/request/routes.h"

namespace baton::admin {

// These must outlive the routes. `directory` is the config file's.
std::vector<net::HttpRoute> admin_routes(models::Catalog& models, request::Access& access,
                                         const request::BodyReader& bodies,
                                         const telemetry::Telemetry& telemetry,
                                         const std::filesystem::path& directory,
                                         std::function<telemetry::ServerStatus()> server);

// Decides by a request's head whether it may come in, as HttpService::screen wants it.
Result<std::optional<TenantShare>> screen(const request::Keys& keys,
                                          const net::HttpMessage& request);

}  // namespace baton::admin
