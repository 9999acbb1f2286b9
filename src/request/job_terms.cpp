#include "job_terms.h"

namespace baton::request {

engines::Job begin_job(const models::ServedModel& model, const Caller& caller, JobTerms terms) {
  const std::int64_t sign = model.lower_priority_first ? -1 : 1;
  if (const std::int64_t most = caller.tenant.settings.max_priority; sign * terms.priority > most) {
    throw Failure({ErrorKind::forbidden,
                   fmt::format("'priority' may go as far as {} with this key", sign * most),
                   "priority"});
  }
  const std::string_view tenant = caller.tenant.cache_name();
  std::string salt = engines::engine_salt(terms.cache_salt, terms.adapter, tenant);
  return {.task = model.settings.task,
          .priority = sign * terms.priority,
          .adapter = std::move(terms.adapter),
          .salted = !terms.cache_salt.empty() || !tenant.empty(),
          .cache_salt = std::move(salt)};
}

}  // namespace baton::request
