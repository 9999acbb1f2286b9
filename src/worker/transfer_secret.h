#pragma once

#include "baton/worker/worker.h"

namespace baton::worker {

// The text of the options' file. With none named, all of a user's workers on one host share a
// random secret in the cache folder, which the first of them makes. Throws a Failure.
std::string load_transfer_secret(const Options& options);

}  // namespace baton::worker
