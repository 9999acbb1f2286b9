// baton_kv.h over the C++ interface. No exception leaves this file.

#include <algorithm>
#include <cstring>

#include "baton/transfer/baton_kv.h"
#include "baton/transfer/transfer.h"

#include "checks.h"

// NOLINTBEGIN(readability-identifier-naming): the header names these.
struct baton_kv_memory {
  static constexpr const char* kName = "the memory";
  std::shared_ptr<baton::kv::Memory> object;
};
struct baton_kv_pool {
  static constexpr const char* kName = "the pool";
  baton::kv::Pool object;
};
struct baton_kv_sender {
  static constexpr const char* kName = "the sender";
  baton::kv::Sender object;
};
struct baton_kv_receiver {
  static constexpr const char* kName = "the receiver";
  baton::kv::Receiver object;
};
struct baton_kv_transfer {
  static constexpr const char* kName = "the transfer";
  baton::kv::Transfer object;
};
// NOLINTEND(readability-identifier-naming)

namespace baton::kv {
namespace {

using std::chrono::milliseconds;

static_assert(static_cast<int>(Phase::waiting) == BATON_KV_WAITING &&
              static_cast<int>(Phase::matched) == BATON_KV_MATCHED &&
              static_cast<int>(Phase::succeeded) == BATON_KV_SUCCEEDED &&
              static_cast<int>(Phase::failed) == BATON_KV_FAILED);

thread_local std::string last_error;

template <class Result, class Call>
Result guarded(Result failure, Call call) noexcept {
  try {
    return call();
  } catch (const std::exception& error) {
    last_error = error.what();
    return failure;
  }
}

template <class Handle, class Call>
Handle* make_handle(Call call) {
  return guarded<Handle*>(nullptr, [&] { return new Handle{call()}; });
}

template <class Call>
int status_of(Call call) noexcept {
  return guarded(-1, [&] {
    call();
    return 0;
  });
}

template <class T>
T& need(T* pointer, const char* name) {
  if (pointer == nullptr) throw TransferError(std::string(name) + " is NULL");
  return *pointer;
}

template <class Handle>
auto& unwrap(Handle* handle) {
  return need(handle, Handle::kName).object;
}

std::string text_or_empty(const char* text) {
  return text == nullptr ? "" : text;
}

template <class T>
std::span<const T> items(const T* first, std::size_t count, const char* name) {
  return {count == 0 ? nullptr : &need(first, name), count};
}

std::string bytes_of(const void* first, std::size_t count, const char* name) {
  const auto bytes = items(static_cast<const char*>(first), count, name);
  return {bytes.begin(), bytes.end()};
}

// The fields that an older caller does not know stay zero. A newer one may know more than we do,
// as long as it leaves them zero.
template <class T>
T read_struct(const void* given, std::size_t size, const char* name) {
  const auto bytes = items(static_cast<const char*>(given), size, name);
  require_within(std::string("the size of ") + name, size, sizeof(std::size_t), 4096);
  T known{};
  std::memcpy(&known, given, std::min(size, sizeof known));
  if (std::ranges::any_of(bytes.subspan(std::min(size, sizeof known)), std::identity())) {
    throw TransferError(std::string(name) + " sets a field that this libbaton_kv is too old for");
  }
  return known;
}

template <class T>
T read_struct(const T* given, const char* name) {
  return read_struct<T>(given, need(given, name).struct_size, name);
}

Plane to_plane(const baton_kv_plane& plane, const Memory& memory) {
  Plane converted{.name = text_or_empty(plane.name),
                  .layer = plane.layer,
                  .heads = std::max<std::uint64_t>(plane.heads, 1),
                  .row_bytes = plane.row_bytes,
                  .offset = address_of(plane.base) - memory.address(),
                  .page_stride = plane.page_stride,
                  .head_stride = plane.head_stride,
                  .token_stride = plane.token_stride,
                  .optional = plane.optional != 0};
  if (plane.base == nullptr || address_of(plane.base) < memory.address()) {
    throw TransferError(describe(converted) + ": its base is NULL, or lies before its memory");
  }
  return converted;
}

std::shared_ptr<Memory> memory_of(const baton_kv_layout& layout) {
  if (layout.on_device == 0) return layout.memory ? layout.memory->object : Memory::borrow();
  if (layout.memory != nullptr) throw TransferError("a layout on a device has no host `memory`");
  require_within("device", layout.device, 0, 1023);
  return Memory::borrow_on_device(static_cast<int>(layout.device));
}

Pool to_pool(const baton_kv_layout* given) {
  const auto layout = read_struct(given, "the layout");
  const std::shared_ptr<Memory> memory = memory_of(layout);
  Layout converted{.model = text_or_empty(layout.model),
                   .format = text_or_empty(layout.format),
                   .page_tokens = layout.page_tokens,
                   .page_count = layout.page_count,
                   .whole_pages = layout.whole_pages != 0,
                   .shard = {layout.tp_rank, std::max<std::uint64_t>(layout.tp_size, 1),
                             layout.stage, std::max<std::uint64_t>(layout.stages, 1)}};
  require_within("plane_count", layout.plane_count, 1, kMaxPlanes);
  const auto* plane = reinterpret_cast<const char*>(&need(layout.planes, "planes"));
  for (std::size_t index = 0; index < layout.plane_count; ++index, plane += layout.plane_size) {
    converted.planes.push_back(
        to_plane(read_struct<baton_kv_plane>(plane, layout.plane_size, "a plane"), *memory));
  }
  return {std::move(converted), memory};
}

Options to_options(const baton_kv_options* given) {
  const auto options = read_struct(given, "the options");
  Options converted{.secret = bytes_of(options.secret, options.secret_bytes, "the secret"),
                    .shared_memory = options.no_shared_memory == 0,
                    .tls = options.tls != 0,
                    .fabric_provider = text_or_empty(options.fabric_provider),
                    .fabric_device = text_or_empty(options.fabric_device),
                    .max_blocks = options.max_blocks};
  if (options.timeout_ms != 0) converted.timeout = milliseconds(options.timeout_ms);
  if (options.lease_ms != 0) converted.lease = milliseconds(options.lease_ms);
  if (options.slot_bytes != 0) converted.slot_bytes = options.slot_bytes;
  if (options.max_pairs != 0) converted.max_pairs = options.max_pairs;
  if (!text_or_empty(options.transports).empty()) converted.transports = options.transports;
  return converted;
}

Manifest to_manifest(const baton_kv_manifest* given) {
  const auto manifest = read_struct(given, "the manifest");
  return {manifest.room, manifest.token_count, manifest.token_digest, manifest.first_token};
}

std::vector<Peer> to_peers(const baton_kv_peer* first, std::size_t count) {
  require_within("the number of addresses", count, 1, kMaxShards);
  std::vector<Peer> peers;
  for (const baton_kv_peer& peer : items(first, count, "the address")) {
    peers.push_back({&need(peer.host, "a host"), peer.port});
  }
  return peers;
}

std::vector<PageId> to_pages(const std::uint32_t* first, std::size_t count) {
  const auto pages = items(first, count, "the page list");
  return {pages.begin(), pages.end()};
}

std::size_t copy_out(const std::string& bytes, void* out, std::size_t capacity) {
  if (out != nullptr) bytes.copy(static_cast<char*>(out), capacity);
  return bytes.size();
}

}  // namespace
}  // namespace baton::kv

using namespace baton::kv;

uint32_t baton_kv_abi_version(void) {
  return BATON_KV_ABI_VERSION;
}

const char* baton_kv_last_error(void) {
  return last_error.c_str();
}

baton_kv_memory* baton_kv_memory_new(uint64_t bytes) {
  return make_handle<baton_kv_memory>([&] { return Memory::allocate(bytes); });
}

void* baton_kv_memory_base(const baton_kv_memory* memory) {
  return guarded<void*>(nullptr, [&] { return to_pointer(unwrap(memory)->address()); });
}

void baton_kv_memory_free(baton_kv_memory* memory) {
  delete memory;
}

baton_kv_pool* baton_kv_pool_new(const baton_kv_layout* layout) {
  return make_handle<baton_kv_pool>([&] { return to_pool(layout); });
}

void baton_kv_pool_free(baton_kv_pool* pool) {
  delete pool;
}

uint64_t baton_kv_device_bytes(const baton_kv_options* options) {
  return guarded<uint64_t>(0, [&] { return device_bytes(to_options(options)); });
}

baton_kv_sender* baton_kv_sender_new(const baton_kv_peer* address,
                                     const baton_kv_options* options) {
  return make_handle<baton_kv_sender>(
      [&] { return Sender(to_peers(address, 1).front(), to_options(options)); });
}

uint16_t baton_kv_sender_port(const baton_kv_sender* sender) {
  return guarded<uint16_t>(0, [&] { return unwrap(sender).port(); });
}

void baton_kv_sender_free(baton_kv_sender* sender) {
  delete sender;
}

baton_kv_transfer* baton_kv_offer(baton_kv_sender* sender, const baton_kv_pool* pool,
                                  const baton_kv_manifest* manifest) {
  return make_handle<baton_kv_transfer>(
      [&] { return unwrap(sender).offer(unwrap(pool), to_manifest(manifest)); });
}

int baton_kv_sender_refuse(baton_kv_sender* sender, uint64_t room, const char* reason) {
  return status_of([&] { unwrap(sender).refuse(room, text_or_empty(reason)); });
}

baton_kv_receiver* baton_kv_receiver_new(const baton_kv_options* options) {
  return make_handle<baton_kv_receiver>([&] { return Receiver(to_options(options)); });
}

void baton_kv_receiver_free(baton_kv_receiver* receiver) {
  delete receiver;
}

baton_kv_transfer* baton_kv_expect(baton_kv_receiver* receiver, const baton_kv_peer* senders,
                                   size_t sender_count, const baton_kv_pool* pool,
                                   const baton_kv_manifest* manifest, const uint32_t* pages,
                                   size_t page_count) {
  return make_handle<baton_kv_transfer>([&] {
    return unwrap(receiver).expect(to_peers(senders, sender_count), unwrap(pool),
                                   to_manifest(manifest), to_pages(pages, page_count));
  });
}

int baton_kv_receiver_refuse(baton_kv_receiver* receiver, const baton_kv_peer* senders,
                             size_t sender_count, uint64_t room, const char* reason) {
  return status_of([&] {
    unwrap(receiver).refuse(to_peers(senders, sender_count), room, text_or_empty(reason));
  });
}

int baton_kv_receiver_renew(baton_kv_receiver* receiver, const baton_kv_peer* senders,
                            size_t sender_count, uint64_t room) {
  return status_of([&] { unwrap(receiver).renew(to_peers(senders, sender_count), room); });
}

int baton_kv_receiver_ask(baton_kv_receiver* receiver, const baton_kv_peer* senders,
                          size_t sender_count, uint64_t room, const void* key, size_t key_bytes) {
  return status_of([&] {
    unwrap(receiver).ask(to_peers(senders, sender_count),
                         {room, bytes_of(key, key_bytes, "the key")});
  });
}

int baton_kv_sender_next_fetch(baton_kv_sender* sender, uint64_t* room, void* key,
                               size_t* key_bytes) {
  return guarded<int>(-1, [&] {
    if (room == nullptr || key == nullptr || key_bytes == nullptr)
      throw TransferError("an argument is null");
    const auto fetch = unwrap(sender).next_fetch();
    if (!fetch) return 0;
    *room = fetch->room;
    *key_bytes = fetch->key.copy(static_cast<char*>(key), kMaxMetadataBytes);
    return 1;
  });
}

int baton_kv_sender_prepare(baton_kv_sender* sender, const baton_kv_pool* pool) {
  return status_of([&] { unwrap(sender).prepare(unwrap(pool)); });
}

int baton_kv_receiver_prepare(baton_kv_receiver* receiver, const baton_kv_pool* pool) {
  return status_of([&] { unwrap(receiver).prepare(unwrap(pool)); });
}

int baton_kv_set_pages(baton_kv_transfer* transfer, const uint32_t* pages, size_t page_count) {
  return status_of([&] { unwrap(transfer).set_pages(to_pages(pages, page_count)); });
}

int baton_kv_mark_ready(baton_kv_transfer* transfer, uint64_t tokens) {
  return status_of([&] { unwrap(transfer).mark_ready(tokens); });
}

int baton_kv_seal(baton_kv_transfer* transfer, const void* metadata, size_t metadata_bytes) {
  return status_of(
      [&] { unwrap(transfer).seal(bytes_of(metadata, metadata_bytes, "the metadata")); });
}

int baton_kv_mark_layers_ready(baton_kv_transfer* transfer, uint64_t tokens, uint64_t layers) {
  return status_of([&] { unwrap(transfer).mark_layers_ready(tokens, layers); });
}

int baton_kv_phase(const baton_kv_transfer* transfer) {
  return guarded(-1, [&] { return static_cast<int>(unwrap(transfer).phase()); });
}

int baton_kv_released(const baton_kv_transfer* transfer, uint64_t wait_ms) {
  // A longer wait would overflow the clock, and so end at once.
  constexpr uint64_t kLongestWaitMs = uint64_t{1} << 40;
  const milliseconds wait(std::min(wait_ms, kLongestWaitMs));
  return guarded(-1, [&] { return unwrap(transfer).released(wait) ? 1 : 0; });
}

size_t baton_kv_error(const baton_kv_transfer* transfer, char* out, size_t capacity) {
  return guarded<size_t>(0, [&] { return copy_out(unwrap(transfer).error(), out, capacity); });
}

size_t baton_kv_metadata(const baton_kv_transfer* transfer, void* out, size_t capacity) {
  return guarded<size_t>(0, [&] { return copy_out(unwrap(transfer).metadata(), out, capacity); });
}

const char* baton_kv_transport(const baton_kv_transfer* transfer) {
  return guarded<const char*>(nullptr, [&] { return unwrap(transfer).transport(); });
}

size_t baton_kv_passed_over(const baton_kv_transfer* transfer, char* out, size_t capacity) {
  return guarded<size_t>(0,
                         [&] { return copy_out(unwrap(transfer).passed_over(), out, capacity); });
}

void baton_kv_cancel(baton_kv_transfer* transfer) {
  status_of([&] { unwrap(transfer).cancel(); });
}

void baton_kv_transfer_free(baton_kv_transfer* transfer) {
  delete transfer;
}
