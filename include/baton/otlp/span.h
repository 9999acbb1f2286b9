#pragma once

#include <concepts>
#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "baton/base/clock.h"
#include "baton/base/trace_context.h"

namespace baton::otlp {

struct Attribute {
  using Texts = std::span<const std::string_view>;

  std::string_view key;
  std::variant<std::string_view, std::int64_t, double, bool, Texts> value;
};

// It only refers to its texts, and is encoded at once.
struct Span {
  enum class Kind { internal = 1, server = 2, client = 3 };

  void add(std::string_view key, std::string_view text) { attributes.push_back({key, text}); }
  void add(std::string_view key, double number) { attributes.push_back({key, number}); }
  void add(std::string_view key, Attribute::Texts texts) { attributes.push_back({key, texts}); }

  template <std::integral T>
  void add(std::string_view key, T number) {
    using Stored = std::conditional_t<std::same_as<T, bool>, bool, std::int64_t>;
    attributes.push_back({key, static_cast<Stored>(number)});
  }

  template <class T>
  void add_if_set(std::string_view key, const std::optional<T>& maybe) {
    if (maybe) add(key, *maybe);
  }

  TraceId trace;
  std::uint64_t id = 0;
  std::uint64_t parent = 0;  // none if 0
  std::string_view state;
  std::string_view name;
  Kind kind = Kind::internal;
  TimePoint start;
  TimePoint end;
  std::vector<Attribute> attributes;
  std::optional<std::string_view> error;  // its status message, if it has failed
};

enum class Encoding { json, protobuf };

// Writes the body of one request to a collector.
class Encoder {
 public:
  // `epoch` is the time on our clock at which Unix time began.
  static std::unique_ptr<Encoder> make(Encoding encoding, std::span<const Attribute> resource,
                                       TimePoint epoch);
  virtual ~Encoder() = default;

  virtual void add(const Span& span) = 0;
  virtual std::string finish() = 0;
};

std::string_view content_type(Encoding encoding);
// From the body of a collector's 200. It is 0 if that makes no sense.
std::size_t count_rejected(Encoding encoding, std::string_view body);

}  // namespace baton::otlp
