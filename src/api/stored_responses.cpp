#include "baton/api/stored_responses.h"

#include "baton/base/budget.h"
#include "baton/base/json_writer.h"

#include "readers.h"

namespace baton::api {
namespace {

constexpr std::size_t kIdDigits = 32;
constexpr std::size_t kMaxReferredResponses = 4096;

bool is_stored_id(std::string_view id) {
  return id.size() == kIdDigits && id.find_first_not_of("0123456789abcdef") == id.npos;
}

// An item's id is its kind, "_", its response's id, and its index. Empty for any other.
std::string response_of(std::string_view item_id) {
  const std::string_view id = item_id.substr(item_id.find('_') + 1, kIdDigits);
  return std::string(is_stored_id(id) ? id : "");
}

}  // namespace

bool is_item_reference(Json item) {
  if (item["type"].is_set()) return item["type"].string() == "item_reference";
  return item["id"].is_set() && !item["role"].is_set();
}

std::optional<std::string_view> parse_response_id(std::string_view text) {
  constexpr std::string_view kPrefix = "resp_";
  if (!text.starts_with(kPrefix) || !is_stored_id(text.substr(kPrefix.size()))) return std::nullopt;
  return text.substr(kPrefix.size());
}

Error response_not_found(std::string_view text, std::string field) {
  const bool is_in_path = field.empty();
  return {is_in_path ? ErrorKind::not_found : ErrorKind::invalid,
          fmt::format("the response '{}' was not found: it was not stored, or has been deleted or "
                      "has expired",
                      is_utf8(text) ? excerpt(text) : ""),
          std::move(field), is_in_path ? "response_not_found" : "previous_response_not_found"};
}

StoreNeeds read_store_needs(const JsonFields& body) {
  StoreNeeds needs{.is_kept = body.boolean("store").value_or(true)};
  if (const auto text = body.string("previous_response_id"); text && !text->empty()) {
    const auto id = parse_response_id(*text);
    if (!id) throw Failure(response_not_found(*text, "previous_response_id"));
    needs.previous = *id;
  }
  for (const Json& item : body["input"].items()) {
    if (!is_item_reference(item)) continue;
    if (std::string id = response_of(item["id"].string().value_or("")); !id.empty())
      needs.responses.insert(std::move(id));
    if (needs.responses.size() > kMaxReferredResponses)
      body.reject("input", fmt::format("may refer to at most {} responses", kMaxReferredResponses));
  }
  return needs;
}

std::string resolve_input(const JsonFields& body,
                          const std::map<std::string, std::string>& outputs) {
  std::map<std::string, std::string, std::less<>> stored;
  JsonParser parser;
  for (const auto& [id, output] : outputs) {
    for (const Json& item : value_or_throw(parser.parse(output)).items())
      stored.emplace(item["id"].string().value_or(""), item.text());
  }

  std::string items;
  if (const auto text = body["input"].string()) {
    JsonWriter(items).begin_object().field("role", "user").field("content", *text).end_object();
    items += ',';
  }
  // The reader deals with a reference that is left.
  for (const Json& item : body["input"].items()) {
    const auto found =
        is_item_reference(item) ? stored.find(item["id"].string().value_or("")) : stored.end();
    JsonWriter(items).raw(found != stored.end() ? found->second : item.text());
    items += ',';
  }
  return items;
}

std::string list_output(std::string_view response) {
  JsonParser parser;
  std::string items;
  for (const Json& item : value_or_throw(parser.parse(response))["output"].items())
    items.append(item.text()).append(",");
  return items;
}

std::string to_array(std::string items) {
  if (!items.empty()) items.pop_back();
  return std::move(items.insert(0, "[").append("]"));
}

}  // namespace baton::api
