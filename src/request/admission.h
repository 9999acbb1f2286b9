#pragma once

#include "baton/base/allowance.h"
#include "baton/net/task.h"
#include "baton/request/access.h"

namespace baton::request {

// One request's share of the server's limits and of its tenant's, for as long as this lives.
class Admission {
 public:
  Admission(Allowance& server, const Caller& caller)
      : tenant_(caller.tenant), of_server_(server, caller.share) {}

  // The prompt is paid for first, and the output at the end. Work that no worker sees has no
  // `prompt_tokens`, and is let in when the tenant has none left.
  net::Task<Result<>> take(std::size_t choices, std::optional<std::size_t> prompt_tokens);
  void settle_tokens(std::size_t used, TimePoint now);

 private:
  struct Refusal {
    Error error;
    bool is_final = true;  // if not, other routers may hold what it lacks
  };

  std::optional<Refusal> take_choices(std::size_t count);
  std::optional<Refusal> take_tokens(std::size_t count, TimePoint now);

  const Tenant& tenant_;
  Allowance::Hold of_server_;
  limits::TenantUse::Hold of_tenant_{*tenant_.use};
  std::size_t tokens_taken_ = 0;
};

}  // namespace baton::request
