#pragma once

#include "baton/base/json_fields.h"
#include "baton/net/http_exchange.h"
#include "baton/net/sized_pools.h"

namespace baton::request {

// Throws a Failure. The fields last until this thread parses another body.
JsonFields parse_body(const std::string& body);

// Runs work on a request's body under its Budget: in a pool, or on the event loop if the body is
// tiny.
struct BodyReader {
  using Work = std::function<void(const std::string& body)>;

  // `work` may throw a Failure, and may be run twice. It is skipped if the client has left by its
  // turn, or has waited too long. The body is freed where the work ran.
  net::Task<Result<>> read(net::HttpExchange& http, TenantShare tenant, Work work) const;
  // The same for a body that is unpacked, and for which `work` also reads `more_bytes`.
  net::Task<Result<>> read_unpacked(net::HttpExchange& http, TenantShare tenant,
                                    std::size_t more_bytes, Work work) const;

  net::SizedPools& pools;
  Duration patience;
  bool work_may_block = false;  // which keeps it off the event loop
};

}  // namespace baton::request
