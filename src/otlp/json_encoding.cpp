// In OTLP's JSON, ids are hex, enums are numbers, and 64-bit numbers are strings.

#include <array>
#include <utility>

#include <fmt/compile.h>

#include "baton/base/json.h"
#include "baton/base/json_writer.h"
#include "baton/base/text.h"
#include "baton/base/version.h"

#include "encodings.h"

namespace baton::otlp {
namespace {

// Most of a span is fixed text, which is appended as it is. JsonWriter would escape it all.
class JsonEncoder final : public Encoder {
 public:
  JsonEncoder(std::span<const Attribute> resource, TimePoint epoch) : epoch_(epoch) {
    body_ = R"({"resourceSpans":[{"resource":{)";
    write_attributes(resource);
    body_ += fmt::format(R"(}},"scopeSpans":[{{"scope":{{"name":"{}","version":"{}"}},"spans":[)",
                         kScopeName, version());
  }

  void add(const Span& span) override {
    separate();
    append(FMT_COMPILE(R"({{"traceId":"{:016x}{:016x}","spanId":"{:016x}","kind":{},)"
                       R"("startTimeUnixNano":"{}","endTimeUnixNano":"{}",)"),
           span.trace.high, span.trace.low, span.id, std::to_underlying(span.kind),
           nanoseconds_since(epoch_, span.start), nanoseconds_since(epoch_, span.end));
    if (span.parent != 0) append(FMT_COMPILE(R"("parentSpanId":"{:016x}",)"), span.parent);
    if (!span.state.empty()) write_text(R"("traceState":)", span.state, ",");
    write_text(R"("name":)", span.name, ",");
    if (span.error) {
      append(FMT_COMPILE(R"("status":{{"code":{},)"), kStatusError);
      write_text(R"("message":)", *span.error, "},");
    }
    write_attributes(span.attributes);
    body_ += '}';
  }

  std::string finish() override { return std::move(body_) + "]}]}]}"; }

 private:
  void append(const auto& format, auto... numbers) {
    std::array<char, 256> text;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    body_.append(text.data(), fmt::format_to(text.data(), format, numbers...));
  }

  void separate() {
    if (body_.back() != '[') body_ += ',';
  }

  void write_text(std::string_view before, std::string_view text, std::string_view after) {
    body_ += before;
    append_json_string(body_, text);
    body_ += after;
  }

  void write_value(std::string_view text) { write_text(R"({"stringValue":)", text, "}"); }
  void write_value(std::int64_t number) { append(FMT_COMPILE(R"({{"intValue":"{}"}})"), number); }
  void write_value(double number) { append(FMT_COMPILE(R"({{"doubleValue":{}}})"), number); }
  void write_value(bool flag) { append(FMT_COMPILE(R"({{"boolValue":{}}})"), flag); }

  void write_value(Attribute::Texts texts) {
    body_ += R"({"arrayValue":{"values":[)";
    for (const std::string_view text : texts) {
      separate();
      write_value(text);
    }
    body_ += "]}}";
  }

  void write_attributes(std::span<const Attribute> attributes) {
    body_ += R"("attributes":[)";
    for (const Attribute& attribute : attributes) {
      separate();
      write_text(R"({"key":)", attribute.key, R"(,"value":)");
      std::visit([this](auto value) { write_value(value); }, attribute.value);
      body_ += '}';
    }
    body_ += ']';
  }

  TimePoint epoch_;
  std::string body_;
};

}  // namespace

std::unique_ptr<Encoder> make_json_encoder(std::span<const Attribute> resource, TimePoint epoch) {
  return std::make_unique<JsonEncoder>(resource, epoch);
}

std::size_t count_rejected_in_json(std::string_view body) {
  JsonParser parser;
  const Json count = parser.parse(body).value_or(Json())["partialSuccess"]["rejectedSpans"];
  const auto text = count.string();
  return (text ? parse_whole<std::uint64_t>(*text) : count.unsigned_integer()).value_or(0);
}

}  // namespace baton::otlp
