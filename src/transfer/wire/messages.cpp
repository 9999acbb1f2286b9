#include "wire/messages.h"

#include <bit>
#include <concepts>
#include <cstring>
#include <tuple>

namespace baton::kv {
namespace {

static_assert(std::endian::native == std::endian::little);

template <class T, class... Wanted>
concept OneOf = (std::same_as<std::remove_const_t<T>, Wanted> || ...);

// The members of each struct, in their order on the wire.
auto members(OneOf<AttemptId> auto& x) {
  return std::tie(x.epoch, x.serial);
}
auto members(OneOf<NcclTerms> auto& x) {
  return std::tie(x.device, x.gpu, x.order, x.version, x.max_blocks, x.channel_settings);
}
auto members(OneOf<Window> auto& x) {
  return std::tie(x.address, x.bytes, x.key, x.remote);
}
auto members(OneOf<FabricTerms> auto& x) {
  return std::tie(x.provider, x.in_place, x.endpoint, x.address, x.slots, x.pages);
}
auto members(OneOf<Allocation> auto& x) {
  return std::tie(x.address, x.bytes, x.handle);
}
auto members(OneOf<IpcTerms> auto& x) {
  return std::tie(x.host, x.pool, x.allocations);
}
auto members(OneOf<Terms> auto& x) {
  return std::tie(x.epoch, x.on_gpu, x.slot_bytes, x.timeout_ms, x.ipc, x.fabric, x.nccl);
}
auto members(OneOf<Objection> auto& x) {
  return std::tie(x.transport, x.reason, x.is_last_resort);
}
auto members(OneOf<Manifest> auto& x) {
  return std::tie(x.room, x.token_count, x.token_digest, x.first_token);
}
auto members(OneOf<Shard> auto& x) {
  return std::tie(x.tp_rank, x.tp_size, x.stage, x.stages);
}
auto members(OneOf<Plane> auto& x) {
  return std::tie(x.name, x.layer, x.heads, x.row_bytes, x.offset, x.page_stride, x.head_stride,
                  x.token_stride, x.optional);
}
auto members(OneOf<Layout> auto& x) {
  return std::tie(x.model, x.format, x.page_tokens, x.page_count, x.whole_pages, x.shard, x.planes);
}
auto members(OneOf<Hello> auto& x) {
  return std::tie(x.protocol, x.version, x.nonce);
}
auto members(OneOf<Refuse> auto& x) {
  return std::tie(x.room, x.reason);
}
auto members(OneOf<Proof> auto& x) {
  return std::tie(x.signature, x.wants_tls);
}
auto members(OneOf<Expect> auto& x) {
  return std::tie(x.id, x.manifest, x.sender_index, x.layout, x.transports, x.objections, x.terms);
}
auto members(OneOf<Accept> auto& x) {
  return std::tie(x.id, x.layout, x.transport, x.passed_over, x.terms);
}
auto members(OneOf<Start, Go, Taken, Done> auto& x) {
  return std::tie(x.id);
}
auto members(OneOf<Turn> auto& x) {
  return std::tie(x.id, x.is_waiting);
}
auto members(OneOf<Ready> auto& x) {
  return std::tie(x.id, x.slot, x.bytes);
}
auto members(OneOf<Share> auto& x) {
  return std::tie(x.id, x.allocation);
}
auto members(OneOf<Data> auto& x) {
  return std::tie(x.id, x.first_slice, x.slices, x.first_row, x.rows, x.bytes, x.pages,
                  x.communicator);
}
auto members(OneOf<Join> auto& x) {
  return std::tie(x.id, x.communicator, x.nccl_id);
}
auto members(OneOf<Seal> auto& x) {
  return std::tie(x.id, x.metadata);
}
auto members(OneOf<Renew, Noted> auto& x) {
  return std::tie(x.room);
}
auto members(OneOf<Ask> auto& x) {
  return std::tie(x.room, x.key);
}

template <class T>
void put(std::string& out, const T& value) {
  if constexpr (std::integral<T>) {
    const std::uint64_t number = value;
    out.append(reinterpret_cast<const char*>(&number), sizeof number);
  } else if constexpr (std::same_as<T, std::string>) {
    put(out, value.size());
    out += value;
  } else if constexpr (std::ranges::range<T>) {
    put(out, value.size());
    for (const auto& item : value) put(out, item);
  } else {
    std::apply([&](const auto&... member) { (put(out, member), ...); }, members(value));
  }
}

std::string_view take(std::string_view& in, std::uint64_t size) {
  if (size > in.size()) throw TransferError("the peer sent a truncated message");
  const std::string_view taken = in.substr(0, size);
  in.remove_prefix(size);
  return taken;
}

std::uint64_t take_number(std::string_view& in) {
  std::uint64_t number = 0;
  take(in, sizeof number).copy(reinterpret_cast<char*>(&number), sizeof number);
  return number;
}

template <class T>
void get(std::string_view& in, T& value) {
  if constexpr (std::integral<T>) {
    const std::uint64_t number = take_number(in);
    value = static_cast<T>(number);
    if (value != number) throw TransferError("the peer sent a flag that is neither 0 nor 1");
  } else if constexpr (std::same_as<T, std::string>) {
    value = take(in, take_number(in));
  } else if constexpr (std::ranges::range<T>) {
    // It grows item by item, so a false length runs out of bytes and not of memory.
    for (std::uint64_t left = take_number(in); left > 0; --left) get(in, value.emplace_back());
  } else {
    std::apply([&](auto&... member) { (get(in, member), ...); }, members(value));
  }
}

template <std::size_t index = 0>
Message blank_message(std::uint64_t type) {
  if constexpr (index == std::variant_size_v<Message>) {
    throw TransferError("the peer sent a message of the unknown type " + std::to_string(type));
  } else {
    return type == index ? Message(std::in_place_index<index>) : blank_message<index + 1>(type);
  }
}

}  // namespace

std::string encode(const Message& message) {
  std::string out(sizeof(std::uint32_t), '\0');
  put(out, message.index());
  std::visit([&](const auto& content) { put(out, content); }, message);
  const auto length = static_cast<std::uint32_t>(out.size() - sizeof(std::uint32_t));
  std::memcpy(out.data(), &length, sizeof length);
  return out;
}

Message decode(std::string_view bytes) {
  Message message = blank_message(take_number(bytes));
  std::visit([&](auto& content) { get(bytes, content); }, message);
  if (!bytes.empty()) throw TransferError("the peer sent an overlong message");
  return message;
}

Layout without_offsets(Layout layout) {
  for (Plane& plane : layout.planes) plane.offset = 0;
  return layout;
}

Layout with_addresses(const Pool& pool) {
  Layout layout = pool.layout();
  for (Plane& plane : layout.planes) plane.offset += pool.memory().address();
  return layout;
}

}  // namespace baton::kv
