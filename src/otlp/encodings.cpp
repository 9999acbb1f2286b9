#include "encodings.h"

namespace baton::otlp {

std::unique_ptr<Encoder> Encoder::make(Encoding encoding, std::span<const Attribute> resource,
                                       TimePoint epoch) {
  return encoding == Encoding::json ? make_json_encoder(resource, epoch)
                                    : make_protobuf_encoder(resource, epoch);
}

std::string_view content_type(Encoding encoding) {
  return encoding == Encoding::json ? "application/json" : "application/x-protobuf";
}

std::size_t count_rejected(Encoding encoding, std::string_view body) {
  return encoding == Encoding::json ? count_rejected_in_json(body)
                                    : count_rejected_in_protobuf(body);
}

}  // namespace baton::otlp
