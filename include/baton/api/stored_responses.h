#pragma once

#include <map>
#include <set>

#include "baton/api/request.h"

// What a request for a response has to do with the store. An id here is less its prefix "resp_",
// and a list of items is JSON with no brackets and with a comma after each item.
namespace baton::api {

inline constexpr std::string_view kNoStore =
    "this server keeps no responses, since its config has no 'store'";

// Nothing if we could not have made it.
std::optional<std::string_view> parse_response_id(std::string_view text);
// `field` is where the request names it, if not in its path.
Error response_not_found(std::string_view text, std::string field = "");

struct StoreNeeds {
  bool has_references() const { return !previous.empty() || !responses.empty(); }

  bool is_kept = true;
  std::string previous;
  std::set<std::string> responses;  // whose items it refers to
};

// These two throw a Failure that names the field.
StoreNeeds read_store_needs(const JsonFields& body);
// The request's own items, with those that it refers to in place. `outputs` has a JSON array
// of items for each response that was found.
std::string resolve_input(const JsonFields& body,
                          const std::map<std::string, std::string>& outputs);

// From a response's JSON.
std::string list_output(std::string_view response);
// Such a list as a JSON array.
std::string to_array(std::string items);

}  // namespace baton::api
