#pragma once

#include "baton/request/access.h"

namespace baton::request {

// One request's share of the server's limits and of its tenant's, for as long as this lives.
class Admission {
 public:
  Admission(Allowance& server, const Caller& caller)
      : tenant_(caller.tenant), of_server_(server, caller.share) {}

  // For work that no worker sees, and that costs no tokens.
  Result<> take_choices(std::size_t count);
  // The prompt is paid for first, and the output at the end.
  Result<> take(std::size_t choices, std::size_t prompt_tokens, TimePoint now);
  void settle_tokens(std::size_t used, TimePoint now);

 private:
  Result<> take_tokens(std::size_t count, TimePoint now);

  Tenant& tenant_;
  Allowance::Hold of_server_;
  Allowance::Hold of_tenant_{tenant_.running};
  std::size_t tokens_taken_ = 0;
};

}  // namespace baton::request
