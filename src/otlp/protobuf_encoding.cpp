// The field numbers are those of opentelemetry/proto/trace/v1/trace.proto and its imports.

#include <bit>
#include <utility>

#include "baton/base/text.h"
#include "baton/base/version.h"

#include "encodings.h"

namespace baton::otlp {
namespace {

enum class WireType { varint = 0, fixed64 = 1, bytes = 2 };

constexpr std::uint64_t tag_of(int field, WireType type) {
  return static_cast<std::uint64_t>(field) << 3 | std::to_underlying(type);
}

void append_varint(std::string& out, std::uint64_t number) {
  for (; number >= 0x80; number >>= 7) out += static_cast<char>(number | 0x80);
  out += static_cast<char>(number);
}

std::uint64_t take_varint(std::string_view& rest) {
  std::uint64_t number = 0;
  for (int shift = 0; shift < 64 && !rest.empty(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(rest.front());
    rest.remove_prefix(1);
    number |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) break;
  }
  return number;
}

class ProtobufEncoder final : public Encoder {
 public:
  ProtobufEncoder(std::span<const Attribute> resource, TimePoint epoch) : epoch_(epoch) {
    resource_spans_ = open(1);
    nest(1, [&] { write_attributes(1, resource); });
    scope_spans_ = open(2);
    nest(1, [&] {
      write_text(1, kScopeName);
      write_text(2, version());
    });
  }

  void add(const Span& span) override {
    nest(2, [&] {
      write_id(1, {span.trace.high, span.trace.low});
      write_id(2, {span.id});
      if (!span.state.empty()) write_text(3, span.state);
      if (span.parent != 0) write_id(4, {span.parent});
      write_text(5, span.name);
      write_varint(6, std::to_underlying(span.kind));
      write_fixed(7, nanoseconds_since(epoch_, span.start));
      write_fixed(8, nanoseconds_since(epoch_, span.end));
      write_attributes(9, span.attributes);
      if (!span.error) return;
      nest(15, [&] {
        write_text(2, *span.error);
        write_varint(3, kStatusError);
      });
    });
  }

  std::string finish() override {
    close(scope_spans_);
    close(resource_spans_);
    return std::move(body_);
  }

 private:
  // A message's length comes before it, so it is put in once the message is whole. Most fit the
  // byte that is left for it.
  std::size_t open(int field) {
    append_varint(body_, tag_of(field, WireType::bytes));
    body_ += '\0';
    return body_.size();
  }

  void close(std::size_t start) {
    const std::size_t size = body_.size() - start;
    if (size < 0x80) {
      body_[start - 1] = static_cast<char>(size);
      return;
    }
    std::string length;
    append_varint(length, size);
    body_.replace(start - 1, 1, length);
  }

  void nest(int field, auto write_fields) {
    const std::size_t start = open(field);
    write_fields();
    close(start);
  }

  void write_varint(int field, std::uint64_t number) {
    append_varint(body_, tag_of(field, WireType::varint));
    append_varint(body_, number);
  }

  void write_fixed(int field, std::uint64_t bits) {
    append_varint(body_, tag_of(field, WireType::fixed64));
    for (int shift = 0; shift < 64; shift += 8) body_ += static_cast<char>(bits >> shift);
  }

  void write_id(int field, std::initializer_list<std::uint64_t> words) {
    nest(field, [&] {
      for (const std::uint64_t word : words) {
        for (int shift = 56; shift >= 0; shift -= 8) body_ += static_cast<char>(word >> shift);
      }
    });
  }

  // A collector refuses the whole batch for one string that is not UTF-8.
  void write_text(int field, std::string_view text) {
    const bool is_ascii = std::ranges::all_of(text, [](char byte) { return (byte & 0x80) == 0; });
    nest(field, [&] { body_ += is_ascii || is_utf8(text) ? text : "\ufffd"; });
  }

  void write_value(std::string_view text) { write_text(1, text); }
  void write_value(bool flag) { write_varint(2, flag ? 1 : 0); }
  void write_value(std::int64_t number) { write_varint(3, number); }
  void write_value(double number) { write_fixed(4, std::bit_cast<std::uint64_t>(number)); }

  void write_value(Attribute::Texts texts) {
    nest(5, [&] {
      for (const std::string_view text : texts) nest(1, [&] { write_value(text); });
    });
  }

  void write_attributes(int field, std::span<const Attribute> attributes) {
    for (const Attribute& attribute : attributes) {
      nest(field, [&] {
        write_text(1, attribute.key);
        nest(2, [&] { std::visit([this](auto value) { write_value(value); }, attribute.value); });
      });
    }
  }

  TimePoint epoch_;
  std::string body_;
  std::size_t resource_spans_ = 0;
  std::size_t scope_spans_ = 0;
};

}  // namespace

std::unique_ptr<Encoder> make_protobuf_encoder(std::span<const Attribute> resource,
                                               TimePoint epoch) {
  return std::make_unique<ProtobufEncoder>(resource, epoch);
}

// It is the first field of the first field, and encoders write fields in order.
std::size_t count_rejected_in_protobuf(std::string_view body) {
  if (take_varint(body) != tag_of(1, WireType::bytes)) return 0;
  const std::size_t length = take_varint(body);
  body = body.substr(0, length);
  return take_varint(body) == tag_of(1, WireType::varint) ? take_varint(body) : 0;
}

}  // namespace baton::otlp
