#include "msgpack.h"

#include <bit>
#include <cstring>

#include "baton/base/error.h"

#include "msgpack_numbers.h"

namespace baton::engines {
namespace {

constexpr int kMaxNesting = 32;
constexpr std::size_t kLeastNumbers = 16;
constexpr Msgpack kAbsent{};

}  // namespace

class Msgpack::Parser {
 public:
  explicit Parser(std::string_view bytes) : rest_(bytes) {
    // NOLINTNEXTLINE(*-avoid-c-arrays)
    document_.numbers = std::make_unique_for_overwrite<std::uint32_t[]>(bytes.size());
    next_number_ = document_.numbers.get();
    values_.reserve(32 + bytes.size() / 32);
  }

  Document run() {
    read_value(0);
    if (!rest_.empty()) refuse();
    return std::move(document_);
  }

 private:
  void read_value(int depth) {
    const auto tag = static_cast<unsigned>(read_number(1));
    const auto sized = [&](unsigned first, std::size_t width) {
      return read_number(width << (tag - first));
    };
    // Whether a block's hash is written as signed is a toss-up, so one branch takes both forms.
    if (((tag - 0xcf) & ~4U) == 0) return add(Kind::integer, read_number(8));
    if (tag < 0x80) return add(Kind::integer, tag);
    if (tag < 0x90) return read_container(Kind::map, tag - 0x80, depth);
    if (tag < 0xa0) return read_container(Kind::array, tag - 0x90, depth);
    if (tag < 0xc0) return read_bytes(Kind::string, tag - 0xa0);
    if (tag == 0xc0) return add(Kind::null, 0);
    if (tag == 0xc1) refuse();
    if (tag < 0xc4) return add(Kind::other, 0);  // booleans
    if (tag < 0xc7) return read_bytes(Kind::binary, sized(0xc4, 1));
    if (tag < 0xca) return read_bytes(Kind::other, sized(0xc7, 1) + 1);  // extensions
    if (tag < 0xcc) return read_bytes(Kind::other, 4U << (tag - 0xca));  // floats
    if (tag < 0xd0) return add(Kind::integer, sized(0xcc, 1));
    if (tag < 0xd4) return add(Kind::integer, sign_extended(sized(0xd0, 1), 1 << (tag - 0xd0)));
    if (tag < 0xd9) return read_bytes(Kind::other, (1U << (tag - 0xd4)) + 1);  // extensions
    if (tag < 0xdc) return read_bytes(Kind::string, sized(0xd9, 1));
    if (tag < 0xde) return read_container(Kind::array, sized(0xdc, 2), depth);
    if (tag < 0xe0) return read_container(Kind::map, sized(0xde, 2), depth);
    add(Kind::integer, sign_extended(tag, 1));
  }

  void read_container(Kind kind, std::uint64_t size, int depth) {
    if (depth == kMaxNesting) refuse();
    if (kind == Kind::array && size >= kLeastNumbers && read_numbers(size)) return;
    const std::size_t index = values_.size();
    add(kind, 0);
    for (std::uint64_t left = kind == Kind::map ? 2 * size : size; left > 0; --left)
      read_value(depth + 1);
    values_[index].size_ = static_cast<std::uint32_t>(size);
    values_[index].number_ = values_.size() - index - 1;
  }

  bool read_numbers(std::uint64_t count) {
    if (count > rest_.size() || !take_msgpack_numbers(rest_, {next_number_, count})) return false;
    add(Kind::numbers, 0);
    values_.back().size_ = static_cast<std::uint32_t>(count);
    values_.back().numbers_ = std::exchange(next_number_, next_number_ + count);
    return true;
  }

  void read_bytes(Kind kind, std::uint64_t size) {
    add(kind, 0);
    values_.back().bytes_ = take(size).data();
    values_.back().size_ = static_cast<std::uint32_t>(size);
  }

  std::uint64_t read_number(std::size_t width) {
    std::uint64_t number = 0;
    if (width == sizeof number) {
      std::memcpy(&number, take(width).data(), sizeof number);
      return std::byteswap(number);
    }
    for (const char byte : take(width)) number = number << 8 | static_cast<unsigned char>(byte);
    return number;
  }

  static std::uint64_t sign_extended(std::uint64_t number, int width) {
    const int unused = 64 - 8 * width;
    return static_cast<std::int64_t>(number << unused) >> unused;
  }

  std::string_view take(std::uint64_t size) {
    if (size > rest_.size()) refuse();
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }

  void add(Kind kind, std::uint64_t number) {
    Msgpack& value = values_.emplace_back();
    value.kind_ = kind;
    value.number_ = number;
  }

  std::string_view rest_;
  Document document_;
  std::vector<Msgpack>& values_ = document_.values;
  std::uint32_t* next_number_;
};

Msgpack::Document Msgpack::parse(std::string_view bytes) {
  return catching([&] { return Parser(bytes).run(); }).value_or(Document());
}

const Msgpack& Msgpack::operator[](std::size_t position) const {
  for (const Msgpack& item : *this) {
    if (position-- == 0) return item;
  }
  return kAbsent;
}

const Msgpack& Msgpack::find(std::string_view key) const {
  for (const Msgpack* at = this + 1; is_map() && at != next(); at = at->next()->next()) {
    if (*at == key) return *at->next();
  }
  return kAbsent;
}

void Msgpack::refuse() {
  throw_invalid("unexpected msgpack");
}

}  // namespace baton::engines
