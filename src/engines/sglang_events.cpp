#include <nlohmann/json.hpp>

#include "baton/engines/sglang.h"

namespace baton::engines::sglang {
namespace {

using Node = nlohmann::json;

// An event is a tagged list up to v0.5.18, and a map after. A field that is absent reads as null.
const Node& field(const Node& event, std::size_t position, const char* key) {
  static const Node absent;
  if (event.is_array()) return position < event.size() ? event[position] : absent;
  const auto found = event.find(key);
  return found == event.end() ? absent : *found;
}

// Hashes are signed 64-bit integers, of which msgpack writes the positive ones as unsigned.
routing::EngineHandle read_handle(const Node& hash) {
  return hash.get<std::uint64_t>();
}

// Only the GPU's cache is indexed.
bool is_on_gpu(const Node& medium) {
  return medium.is_null() || medium == "GPU";
}

routing::BlocksStored read_stored(const Node& event, std::size_t block_size) {
  const Node& hashes = field(event, 1, "block_hashes");
  const Node& parent = field(event, 2, "parent_block_hash");
  const auto tokens = field(event, 3, "token_ids").get<std::vector<TokenId>>();
  if (tokens.size() != hashes.size() * block_size) throw_invalid("another block size");

  routing::BlocksStored stored;
  if (!parent.is_null()) stored.parent = read_handle(parent);
  const Node& salt = field(event.is_array() ? field(event, 7, "") : event, 0, "cache_salt");
  stored.salt = routing::salt_hash(salt.is_null() ? "" : salt.get<std::string>());
  for (std::span<const TokenId> rest = tokens; const Node& hash : hashes) {
    stored.blocks.push_back({read_handle(hash), routing::content_hash(rest.first(block_size))});
    rest = rest.subspan(block_size);
  }
  return stored;
}

routing::BlocksRemoved read_removed(const Node& event) {
  routing::BlocksRemoved removed;
  for (const Node& hash : field(event, 1, "block_hashes"))
    removed.handles.push_back(read_handle(hash));
  return removed;
}

void read_event(const Node& event, std::size_t block_size, std::vector<routing::KvEvent>& events) {
  const Node& tag = field(event, 0, "type");
  if (tag == "BlockStored") {
    if (is_on_gpu(field(event, 6, "medium"))) events.emplace_back(read_stored(event, block_size));
  } else if (tag == "BlockRemoved") {
    if (is_on_gpu(field(event, 2, "medium"))) events.emplace_back(read_removed(event));
  } else if (tag == "AllBlocksCleared") {
    events.emplace_back(routing::CacheCleared{});
  } else {
    throw_invalid("an unknown tag");
  }
}

}  // namespace

Result<EventBatch> read_events(std::string_view payload, std::size_t block_size) {
  const Node root = Node::from_msgpack(payload, /*strict=*/true, /*allow_exceptions=*/false);
  if (!root.is_array() || root.size() < 2 || !root[1].is_array()) {
    return fail(ErrorKind::upstream, "the payload is not a msgpack batch of events");
  }
  EventBatch batch;
  for (const Node& event : root[1]) {
    try {
      read_event(event, block_size, batch.events);
    } catch (const std::exception&) {
      ++batch.unreadable;
    }
  }
  return batch;
}

}  // namespace baton::engines::sglang
