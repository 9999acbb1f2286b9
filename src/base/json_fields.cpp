#include "baton/base/json_fields.h"

#include <cmath>

#include <fmt/format.h>

#include "baton/base/budget.h"
#include "baton/base/file.h"

namespace baton {

JsonFields::JsonFields(Json object, std::string_view path) : object_(object), path_(path) {
  check_object();
}

JsonFields::JsonFields(Json object, const JsonFields& parent, std::string_view key,
                       std::optional<std::size_t> index)
    : object_(object) {
  constexpr std::size_t kUsualPunctuation = 8;
  path_.reserve(parent.path_.size() + key.size() + kUsualPunctuation);
  if (!parent.path_.empty()) (path_ += parent.path_) += '.';
  path_ += key;
  if (index) ((path_ += '[') += fmt::format_int(*index).c_str()) += ']';
  check_object();
}

void JsonFields::check_object() const {
  // This stands for the reading of its fields, and for the struct that they are read into.
  Budget::spend(12);
  Budget::take_memory(128);
  if (object_.is_object()) return;
  const std::string subject = path_.empty() ? "the JSON value" : fmt::format("'{}'", path());
  throw Failure({ErrorKind::invalid,
                 fmt::format("{} must be an object, not {}", subject, describe(object_.type())),
                 path()});
}

std::optional<bool> JsonFields::boolean(std::string_view key) const {
  return typed(key, Json::Type::boolean).boolean();
}

std::optional<std::string_view> JsonFields::string(std::string_view key) const {
  return typed(key, Json::Type::string).string();
}

std::string_view JsonFields::required_string(std::string_view key) const {
  const auto text = string(key);
  if (!text) reject(key, "is required");
  return *text;
}

std::int64_t JsonFields::required_integer(std::string_view key, std::int64_t min,
                                          std::int64_t max) const {
  const auto value = integer(key, min, max);
  if (!value) reject(key, "is required");
  return *value;
}

std::vector<JsonFields> JsonFields::objects(std::string_view key) const {
  std::vector<JsonFields> all;
  for_each_object(key, [&](const JsonFields& each) { all.push_back(each); });
  return all;
}

std::optional<double> JsonFields::number(std::string_view key, double min, double max) const {
  const Json field = object_[key];
  if (!field.is_set()) return std::nullopt;
  const auto value = field.number();
  if (!value || *value < min || *value > max) {
    reject(key, fmt::format("must be a number from {} to {}", min, max));
  }
  return value;
}

std::optional<std::int64_t> JsonFields::integer(std::string_view key, std::int64_t min,
                                                std::int64_t max) const {
  const Json field = object_[key];
  if (!field.is_set()) return std::nullopt;
  auto value = field.integer();
  // Some clients write every number as a float: 64.0.
  const auto real = field.number();
  if (!value && real && std::trunc(*real) == *real && std::abs(*real) < 0x1p53) {
    value = static_cast<std::int64_t>(*real);
  }
  if (!value || *value < min || *value > max) {
    reject(key, fmt::format("must be an integer from {} to {}", min, max));
  }
  return value;
}

std::optional<JsonFields> JsonFields::object(std::string_view key) const {
  if (!object_[key].is_set()) return std::nullopt;
  return required_object(key);
}

std::vector<Json> JsonFields::array(std::string_view key) const {
  return typed(key, Json::Type::array).items();
}

std::vector<TokenId> JsonFields::token_ids(std::string_view key, std::size_t vocab_size) const {
  const Json list = typed(key, Json::Type::array);
  return list.is_set() ? token_ids_in(key, list, vocab_size) : std::vector<TokenId>();
}

std::vector<TokenId> JsonFields::token_ids_in(std::string_view key, Json list,
                                              std::size_t vocab_size) const {
  if (!list.is_array()) reject(key, "must hold texts, token ids or lists of token ids");
  const std::vector<Json> items = list.items();
  std::vector<TokenId> ids;
  Budget::take_memory(items.size(), sizeof(TokenId));
  ids.reserve(items.size());
  for (const Json& item : items) {
    const auto id = item.unsigned_integer();
    if (!id || *id >= vocab_size) {
      reject(key, fmt::format("must hold token ids from 0 to {}, and entry {} is not one",
                              vocab_size - 1, ids.size()));
    }
    ids.push_back(static_cast<TokenId>(*id));
  }
  return ids;
}

std::string JsonFields::path_of(std::string_view key) const {
  return path_.empty() ? std::string(key) : (path() + '.').append(key);
}

void reject_field(const std::string& path, std::string_view problem) {
  throw Failure({ErrorKind::invalid, fmt::format("'{}' {}", path, problem), path});
}

Json JsonFields::typed(std::string_view key, Json::Type type) const {
  const Json field = object_[key];
  if (field.is_set() && field.type() != type) {
    reject(key, fmt::format("must be {}, not {}", describe(type), describe(field.type())));
  }
  return field;
}

void read_json_file(const std::filesystem::path& path, const JsonFileReader& read) {
  JsonParser parser;
  const Json root = value_or_throw(parser.parse_file(path));
  naming_file(path, [&] { read(JsonFields(root)); });
}

void read_json_file_if_present(const std::filesystem::path& path, const JsonFileReader& read) {
  if (is_present(path)) read_json_file(path, read);
}

}  // namespace baton
