#include "baton/base/json.h"

#include <algorithm>
#include <bit>

#include <simdjson.h>

#include "baton/base/budget.h"
#include "baton/base/file.h"
#include "baton/base/text.h"

#include "json_repair.h"

namespace baton {

using simdjson::dom::element;
using simdjson::dom::element_type;

namespace {

// What simdjson's index and tape take for one value.
constexpr std::size_t kBytesPerValue = 24;

// Each value but the first follows one of these.
bool precedes_a_value(char byte) {
  return byte == ',' || byte == '[' || byte == ':';
}

std::size_t count_values(std::string_view text) {
  std::size_t count = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\\') {
      ++at;
    } else if (text[at] == '"') {
      in_string = !in_string;
    } else if (!in_string && precedes_a_value(text[at])) {
      ++count;
    }
  }
  return count;
}

// A dense text takes 12 times its size to parse, so a large one is charged before it is.
void charge_parse(std::string_view text) {
  Budget::spend(8 + text.size() / 16);
  if (text.size() < 1 << 20 || !Budget::is_in_force()) return;
  // This count is quick, and takes in the punctuation inside strings.
  const std::size_t at_most = std::ranges::count_if(text, precedes_a_value);
  const bool is_sparse = at_most * kBytesPerValue <= text.size();
  Budget::take_memory(is_sparse ? at_most : count_values(text), kBytesPerValue);
}

bool may_be_repaired(simdjson::error_code error) {
  // A newer simdjson has a code of its own for an integer past 64 bits.
  const auto is_big_integer = []<class Code>(Code code) {
    if constexpr (requires { Code::BIGINT_ERROR; }) return code == Code::BIGINT_ERROR;
    return false;
  };
  return error == simdjson::STRING_ERROR || error == simdjson::NUMBER_ERROR ||
         is_big_integer(error);
}

}  // namespace

struct JsonAccess {
  static Json wrap(element value) {
    Json json;
    json.type_ = type_of(value);
    json.element_ = std::bit_cast<decltype(json.element_)>(value);
    return json;
  }

  static element unwrap(const Json& json) { return std::bit_cast<element>(json.element_); }

  template <class T>
  static std::optional<T> get(const Json& json) {
    T value{};
    if (!json.is_set() || unwrap(json).get(value) != simdjson::SUCCESS) return std::nullopt;
    return value;
  }

  static Json::Type type_of(element value) {
    switch (value.type()) {
      case element_type::ARRAY:
        return Json::Type::array;
      case element_type::OBJECT:
        return Json::Type::object;
      case element_type::INT64:
      case element_type::UINT64:
        return Json::Type::integer;
      case element_type::DOUBLE:
        return Json::Type::real;
      case element_type::STRING:
        return Json::Type::string;
      case element_type::BOOL:
        return Json::Type::boolean;
      default:
        return Json::Type::null;
    }
  }
};

std::optional<bool> Json::boolean() const {
  return JsonAccess::get<bool>(*this);
}

std::optional<std::int64_t> Json::integer() const {
  return JsonAccess::get<std::int64_t>(*this);
}

std::optional<std::uint64_t> Json::unsigned_integer() const {
  return JsonAccess::get<std::uint64_t>(*this);
}

std::optional<double> Json::number() const {
  return JsonAccess::get<double>(*this);
}

std::optional<std::string_view> Json::string() const {
  return JsonAccess::get<std::string_view>(*this);
}

Json Json::operator[](std::string_view key) const {
  const auto object = JsonAccess::get<simdjson::dom::object>(*this);
  if (!object) return {};
  // The members are searched in order.
  Budget::spend(object->size() / 8);
  element value;
  return object->at_key(key).get(value) == simdjson::SUCCESS ? JsonAccess::wrap(value) : Json();
}

std::vector<Json> Json::items() const {
  std::vector<Json> items;
  if (const auto array = JsonAccess::get<simdjson::dom::array>(*this)) {
    Budget::spend(array->size() / 2);
    Budget::require_memory(array->size(), sizeof(Json));
    items.reserve(array->size());
    for (const element item : *array) items.push_back(JsonAccess::wrap(item));
  }
  return items;
}

void Json::visit_items(const std::function<void(Json)>& use) const {
  if (const auto array = JsonAccess::get<simdjson::dom::array>(*this)) {
    Budget::spend(array->size() / 2);
    for (const element item : *array) use(JsonAccess::wrap(item));
  }
}

std::size_t Json::item_count() const {
  // simdjson's own count stops at 2^24.
  std::size_t count = 0;
  for_each_item([&](Json /*item*/) { ++count; });
  return count;
}

std::vector<Json::Member> Json::members() const {
  std::vector<Member> members;
  if (const auto object = JsonAccess::get<simdjson::dom::object>(*this)) {
    Budget::spend(object->size() / 2);
    Budget::require_memory(object->size(), sizeof(Member));
    members.reserve(object->size());
    for (const auto [key, value] : *object) members.emplace_back(key, JsonAccess::wrap(value));
  }
  return members;
}

void Json::visit_members(const std::function<void(std::string_view, Json)>& use) const {
  if (const auto object = JsonAccess::get<simdjson::dom::object>(*this)) {
    Budget::spend(object->size() / 2);
    for (const auto [key, value] : *object) use(key, JsonAccess::wrap(value));
  }
}

bool Json::has_members(std::size_t count) const {
  const auto object = JsonAccess::get<simdjson::dom::object>(*this);
  return object && object->size() == count;
}

std::string Json::text() const {
  if (!is_set()) return "null";
  std::string text = simdjson::to_string(JsonAccess::unwrap(*this));
  Budget::spend(1 + text.size() / 16);
  return text;
}

std::string_view describe(Json::Type type) {
  constexpr std::array<std::string_view, 8> kNames{
      "nothing", "null", "a boolean", "an integer", "a number", "a string", "a list", "an object"};
  return kNames.at(std::to_underlying(type));
}

struct JsonParser::State {
  simdjson::dom::parser parser;

  simdjson::error_code parse(std::string_view text, bool is_padded, element& root) {
    static_assert(kPadding >= simdjson::SIMDJSON_PADDING);
    return parser.parse(text.data(), text.size(), !is_padded).get(root);
  }
};

JsonParser::JsonParser() : state_(std::make_unique<State>()) {
  if (state_->parser.allocate(0, kMaxDepth) != simdjson::SUCCESS) throw std::bad_alloc();
}

JsonParser::JsonParser(JsonParser&&) noexcept = default;
JsonParser& JsonParser::operator=(JsonParser&&) noexcept = default;
JsonParser::~JsonParser() = default;

Result<Json> JsonParser::parse(std::string_view text) {
  return parse(text, false);
}

Result<Json> JsonParser::parse_padded(const std::string& text) {
  return parse(text, text.capacity() - text.size() >= kPadding);
}

Result<Json> JsonParser::parse(std::string_view text, bool is_padded) {
  text = without_byte_order_mark(text);
  if (text.empty()) return fail(ErrorKind::invalid, "invalid JSON: the text is empty");

  charge_parse(text);
  element root;
  simdjson::error_code error = state_->parse(text, is_padded, root);
  if (may_be_repaired(error)) {
    error = state_->parse(repair_json(text), false, root);
  }
  // A caller may put up with invalid JSON, and must not take this for it.
  if (error == simdjson::MEMALLOC) throw std::bad_alloc();
  if (error == simdjson::DEPTH_ERROR) {
    return fail(ErrorKind::invalid, "invalid JSON: nested deeper than {} levels", kMaxDepth);
  }
  if (error != simdjson::SUCCESS) {
    return fail(ErrorKind::invalid, "invalid JSON: {}", simdjson::error_message(error));
  }
  return JsonAccess::wrap(root);
}

Result<Json> JsonParser::parse_file(const std::string& path) {
  auto text = read_file(path);
  if (!text) return std::unexpected(text.error());
  // The parser would keep its own copy, and a tokenizer's file is much of the daemon's peak memory.
  text->reserve(text->size() + kPadding);
  auto root = parse_padded(*text);
  if (!root) root = parse(without_infinity_and_nan(*text));
  if (!root) return fail(ErrorKind::invalid, "{}: {}", path, root.error().message);
  return root;
}

}  // namespace baton
