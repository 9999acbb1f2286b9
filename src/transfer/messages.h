#pragma once

#include <string>
#include <string_view>
#include <tuple>
#include <variant>

#include "baton/transfer/pool.h"

// The messages on a link. On the wire each is a 32-bit length, its index in `Message`, and its
// `fields` in order: numbers as 64 bits, strings with their length first, all little-endian.
namespace baton::kv {

inline constexpr std::size_t kMaxMessageBytes = 65536;

// The receiver names each attempt, so nothing from an earlier attempt or an earlier run of either
// process can be taken for part of this one.
struct AttemptId {
  std::uint64_t epoch = 0;  // random for each start of the receiver
  std::uint64_t serial = 0;

  bool operator==(const AttemptId&) const = default;
};

// Both sides' first message.
struct Hello {
  std::string protocol = "baton-kv";
  std::uint64_t version = 1;

  auto fields() { return std::tie(protocol, version); }
};

// The receiver has reserved pages.
struct Expect {
  AttemptId id;
  Manifest manifest;
  std::string model;
  std::uint64_t page_tokens = 0;
  std::string components;

  auto fields() {
    return std::tie(id.epoch, id.serial, manifest.room, manifest.token_count, manifest.token_digest,
                    manifest.first_token, model, page_tokens, components);
  }
};

// Followed by `bytes` of page content. Pages are counted from the start of the prompt.
struct Data {
  AttemptId id;
  std::uint64_t component = 0;
  std::uint64_t first_page = 0;
  std::uint64_t page_count = 0;
  std::uint64_t bytes = 0;

  auto fields() { return std::tie(id.epoch, id.serial, component, first_page, page_count, bytes); }
};

// Everything was sent, from pages that were pinned throughout.
struct Seal {
  AttemptId id;
  std::string metadata;

  auto fields() { return std::tie(id.epoch, id.serial, metadata); }
};

// Everything has arrived.
struct Done {
  AttemptId id;

  auto fields() { return std::tie(id.epoch, id.serial); }
};

// From either side, at any time: a refusal, a failure or a cancellation.
struct Refuse {
  std::uint64_t room = 0;
  std::string reason;

  auto fields() { return std::tie(room, reason); }
};

using Message = std::variant<Hello, Expect, Data, Seal, Done, Refuse>;

// `encode` writes the length; `decode` takes what follows it, and throws a TransferError.
std::string encode(Message message);
Message decode(std::string_view bytes);

}  // namespace baton::kv
