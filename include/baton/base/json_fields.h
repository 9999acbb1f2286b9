#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "baton/base/arena.h"
#include "baton/base/ids.h"
#include "baton/base/json.h"

namespace baton {

// Throws a Failure that says "'PATH' PROBLEM", and has the path as its `param`.
[[noreturn]] void reject_field(const std::string& path, std::string_view problem);

// Reads the fields of a JSON object. Null counts as absent. A wrong type or range throws
// a Failure that names the field, in its message and as its `param`.
class JsonFields {
 public:
  static constexpr std::int64_t kMaxInt = std::numeric_limits<std::int32_t>::max();

  // `path` is the object's own place in the request, such as "messages[2]"; empty for the top.
  explicit JsonFields(Json object, std::string_view path = "");

  Json json() const { return object_; }
  Json operator[](std::string_view key) const { return object_[key]; }

  std::optional<bool> boolean(std::string_view key) const;
  std::optional<std::string_view> string(std::string_view key) const;
  std::string_view required_string(std::string_view key) const;
  std::optional<double> number(std::string_view key, double min, double max) const;
  std::optional<std::int64_t> integer(std::string_view key, std::int64_t min,
                                      std::int64_t max = kMaxInt) const;
  std::int64_t required_integer(std::string_view key, std::int64_t min,
                                std::int64_t max = kMaxInt) const;
  std::optional<JsonFields> object(std::string_view key) const;
  JsonFields required_object(std::string_view key) const {
    return {object_[key], *this, key, std::nullopt};
  }
  std::vector<JsonFields> objects(std::string_view key) const;
  std::vector<Json> array(std::string_view key) const;
  // A list of ids below `vocab_size`. Engines do not check them, and crash on a wrong one.
  std::vector<TokenId> token_ids(std::string_view key, std::size_t vocab_size) const;
  // The same for a list that lies within the field `key`.
  std::vector<TokenId> token_ids_in(std::string_view key, Json list, std::size_t vocab_size) const;

  // Calls `read` with each entry of a list, which must all be objects.
  template <class Read>
  void for_each_object(std::string_view key, Read read) const {
    std::size_t index = 0;
    typed(key, Json::Type::array).for_each_item([&](Json item) {
      read(JsonFields(item, *this, key, index++));
    });
  }

  std::string path() const { return std::string(path_); }
  std::string path_of(std::string_view key) const;
  [[noreturn]] void reject(std::string_view key, std::string_view problem) const {
    reject_field(path_of(key), problem);
  }

 private:
  // The parent's field `key`, or an entry of that list.
  JsonFields(Json object, const JsonFields& parent, std::string_view key,
             std::optional<std::size_t> index);
  void check_object() const;
  // The field, which may be unset. Throws if it is set to another type.
  Json typed(std::string_view key, Json::Type type) const;

  Json object_;
  ArenaString path_;
};

// Passes a file's top-level object to `read`. Any Failure gains the file's name.
using JsonFileReader = std::function<void(const JsonFields&)>;
void read_json_file(const std::filesystem::path& path, const JsonFileReader& read);
void read_json_file_if_present(const std::filesystem::path& path, const JsonFileReader& read);

}  // namespace baton
