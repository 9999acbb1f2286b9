#include "messages.h"

#include <bit>
#include <cstring>

#include "socket.h"

namespace baton::kv {
namespace {

static_assert(std::endian::native == std::endian::little);

void put(std::string& out, std::uint64_t number) {
  out.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void put(std::string& out, const std::string& text) {
  put(out, text.size());
  out += text;
}

std::string_view take(std::string_view& in, std::uint64_t size) {
  if (size > in.size()) throw TransferError("the peer sent a truncated message");
  const std::string_view taken = in.substr(0, size);
  in.remove_prefix(size);
  return taken;
}

void get(std::string_view& in, std::uint64_t& number) {
  take(in, sizeof number).copy(reinterpret_cast<char*>(&number), sizeof number);
}

void get(std::string_view& in, std::string& text) {
  std::uint64_t size = 0;
  get(in, size);
  text = take(in, size);
}

template <std::size_t index = 0>
Message blank_message(std::uint64_t type) {
  if constexpr (index == std::variant_size_v<Message>) {
    throw TransferError("the peer sent a message of the unknown type " + std::to_string(type));
  } else {
    return type == index ? Message(std::in_place_index<index>) : blank_message<index + 1>(type);
  }
}

template <class Action>
void for_each_field(Message& message, Action action) {
  const auto on_fields = [&](auto&... field) { (action(field), ...); };
  std::visit([&](auto& content) { std::apply(on_fields, content.fields()); }, message);
}

}  // namespace

std::string encode(Message message) {
  std::string out(sizeof(std::uint32_t), '\0');
  put(out, message.index());
  for_each_field(message, [&](const auto& field) { put(out, field); });
  const auto length = static_cast<std::uint32_t>(out.size() - sizeof(std::uint32_t));
  std::memcpy(out.data(), &length, sizeof length);
  return out;
}

Message decode(std::string_view bytes) {
  std::uint64_t type = 0;
  get(bytes, type);
  Message message = blank_message(type);
  for_each_field(message, [&](auto& field) { get(bytes, field); });
  if (!bytes.empty()) throw TransferError("the peer sent an overlong message");
  return message;
}

}  // namespace baton::kv
