#pragma once

#include "request.h"
#include "settings.h"

// Reads the body of POST /generate. Whatever is wrong with it throws a Failure.
namespace baton::worker {

// Read first, so that the other leg can be told if the rest is refused. None for a
// request that is no part of a hand-off, which a prefill worker does not take.
std::optional<Bootstrap> read_bootstrap(const JsonFields& body, Role role);

// Leaves the key and the bootstrap for the caller to fill in.
Request read_request(const JsonFields& body, const Settings& settings, const ModelText& text);

// The rank that the router chose, if it chose one.
std::optional<std::size_t> read_rank(const JsonFields& body, std::size_t ranks);

}  // namespace baton::worker
