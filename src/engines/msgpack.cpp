#include "msgpack.h"

#include <bit>
#include <cstring>

#include "baton/base/error.h"

namespace baton::engines {
namespace {

constexpr int kMaxNesting = 32;
constexpr Msgpack kAbsent{};

}  // namespace

class Msgpack::Parser {
 public:
  explicit Parser(std::string_view bytes) : rest_(bytes) { values_.reserve(bytes.size() / 2); }

  std::vector<Msgpack> run() {
    read_value(0);
    if (!rest_.empty()) refuse();
    return std::move(values_);
  }

 private:
  void read_value(int depth) {
    const auto tag = static_cast<unsigned>(read_number(1));
    const auto sized = [&](unsigned first, std::size_t width) {
      return read_number(width << (tag - first));
    };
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
    const std::size_t index = values_.size();
    add(kind, 0);
    std::uint64_t left = kind == Kind::map ? 2 * size : size;
    for (left = read_small_integers(left); left > 0; left = read_small_integers(left - 1))
      read_value(depth + 1);
    values_[index].size_ = static_cast<std::uint32_t>(size);
    values_[index].number_ = values_.size() - index - 1;
  }

  // Token ids vary in width at random, so this does not branch on it. Returns how many are left.
  std::uint64_t read_small_integers(std::uint64_t left) {
    const char* at = rest_.data();
    for (; left > 0 && rest_.end() - at >= 8; --left) {
      std::uint64_t word = 0;
      std::memcpy(&word, at, sizeof word);
      static_assert(std::endian::native == std::endian::little);
      const std::uint64_t tag = word & 0xff;
      const std::uint64_t has_payload = tag >> 7;
      const std::uint64_t form = (tag - 0xcc) & -has_payload;
      if (form > 2) break;
      const std::uint64_t length = 1 + (has_payload << form);
      // A number under 128 is its own tag.
      const std::uint64_t mask = (std::uint64_t{1} << (8 << form)) - 1;
      add(Kind::integer, std::byteswap(word) >> (64 - 8 * length) & mask);
      at += length;
    }
    rest_ = {at, rest_.end()};
    return left;
  }

  void read_bytes(Kind kind, std::uint64_t size) {
    add(kind, 0);
    values_.back().bytes_ = take(size).data();
    values_.back().size_ = static_cast<std::uint32_t>(size);
  }

  std::uint64_t read_number(std::size_t width) {
    std::uint64_t number = 0;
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
  std::vector<Msgpack> values_;
};

std::vector<Msgpack> Msgpack::parse(std::string_view bytes) {
  return catching([&] { return Parser(bytes).run(); }).value_or(std::vector<Msgpack>());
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
