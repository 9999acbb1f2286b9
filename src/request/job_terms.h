#pragma once

#include "baton/models/served_model.h"
#include "baton/request/access.h"

namespace baton::request {

// What a client may ask of any job, whatever its task.
struct JobTerms {
  std::string adapter;
  std::string_view cache_salt;
  std::int64_t priority = 0;  // in the model's own order
};

// A job with only those set. Throws a Failure if the caller may not have that priority.
engines::Job begin_job(const models::ServedModel& model, const Caller& caller, JobTerms terms);

}  // namespace baton::request
