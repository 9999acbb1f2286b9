#include <map>

#include "baton/engines/events.h"
#include "baton/engines/images.h"

#include "msgpack.h"
#include "page_grouper.h"

namespace baton::engines {
namespace {

using routing::Tier;

// Older releases write an event as a tagged list, and newer ones as a map. A field that is absent
// reads as null.
constexpr std::size_t kOnlyInMaps = SIZE_MAX;

const Msgpack& field(const Msgpack& event, std::size_t position, const char* key) {
  return event.is_array() ? event[position] : event.find(key);
}

// A hash is a signed or an unsigned integer, or a whole digest.
routing::EngineHandle read_handle(const Msgpack& hash) {
  return hash.is_binary() ? routing::salt_hash(hash.bytes()) : hash.integer();
}

std::vector<routing::EngineHandle> read_handles(const Msgpack& event) {
  const Msgpack& hashes = field(event, 1, "block_hashes");
  std::vector<routing::EngineHandle> handles(hashes.numbers().begin(), hashes.numbers().end());
  handles.reserve(hashes.size());
  for (const Msgpack& hash : hashes) handles.push_back(read_handle(hash));
  return handles;
}

// Only the engine's own GPU and host memory are indexed: no disk, and no store that others share.
std::optional<Tier> read_tier(const Msgpack& event, std::size_t medium_position) {
  if (!field(event, kOnlyInMaps, "ownership").is_null()) return std::nullopt;
  if (field(event, kOnlyInMaps, "locality") == "REMOTE") return std::nullopt;
  const Msgpack& medium = field(event, medium_position, "medium");
  if (medium.is_null() || medium == "GPU") return Tier::gpu;
  if (medium == "CPU" || medium == "CPU_PINNED") return Tier::host;
  return std::nullopt;
}

// They stay in the document, or else go into `storage`. Under EAGLE, SGLang lists each token in a
// pair with the next.
std::span<TokenId> read_tokens(const Msgpack& event, std::vector<TokenId>& storage) {
  const Msgpack& units = field(event, 3, "token_ids");
  if (const auto ids = units.numbers(); !ids.empty())
    return {reinterpret_cast<TokenId*>(ids.data()), ids.size()};
  storage.reserve(units.size());
  for (const Msgpack& unit : units)
    storage.push_back(static_cast<TokenId>((unit.is_array() ? unit[0] : unit).integer()));
  return storage;
}

// What sets a chain apart beside its tokens.
struct Scope {
  std::optional<std::string_view> salt;
  std::size_t plain_pages = SIZE_MAX;  // those before the first that no request of ours could use
};

// vLLM's keys are not labelled. They are the adapter's name, any images, and on the first block of
// a prompt the salt.
Scope read_extra_keys(const Msgpack& pages, bool has_adapter, bool starts_prompt) {
  Scope scope;
  for (std::size_t page = 0; const Msgpack& keys : pages) {
    for (bool is_adapter = has_adapter; const Msgpack& key : keys) {
      if (std::exchange(is_adapter, false)) continue;
      const bool is_salt = key.is_string() && page == 0 && starts_prompt && !scope.salt;
      if (is_salt) {
        scope.salt = key.bytes();
      } else if (!key.is_array()) {
        scope.plain_pages = std::min(scope.plain_pages, page);
      }
    }
    ++page;
  }
  return scope;
}

// Puts each image's own id where the engine's kind of label says; see ExpandedPrompt.
void mark_images(const Msgpack& event, std::size_t page_size, std::span<TokenId> tokens) {
  const auto mark = [&](std::size_t page, std::uint64_t start, std::uint64_t count,
                        std::string_view label) {
    if (start >= page_size || page >= tokens.size() / page_size) return;
    std::ranges::fill(tokens.subspan(page * page_size + start, std::min(count, page_size - start)),
                      routing_id_of(label));
  };
  // vLLM has "uuid:LABEL" and the image's offset, which is negative in all pages but its first.
  for (std::size_t page = 0; const Msgpack& keys : field(event, 8, "extra_keys")) {
    for (const Msgpack& key : keys) {
      const std::string_view name = key[0].bytes();
      if (key.is_array()) mark(page, key[1].integer(), 1, name.substr(name.rfind(':') + 1));
    }
    ++page;
  }
  for (std::size_t page = 0; const Msgpack& spans : field(event, kOnlyInMaps, "mm_routing_spans")) {
    for (const Msgpack& span : spans)
      mark(page, span[0].integer(), span[1].integer(), span[2].bytes());
    ++page;
  }
}

Scope read_scope(const Msgpack& event, bool starts_prompt) {
  // In a list, SGLang has a map of extras where vLLM has the adapter's name.
  const Msgpack& seventh = field(event, 7, "lora_name");
  const bool has_adapter = seventh.is_string();
  const Msgpack& extra_keys = field(event, 8, "extra_keys");
  Scope scope = read_extra_keys(extra_keys, has_adapter, starts_prompt);
  const Msgpack& salt = field(seventh.is_map() ? seventh : event, kOnlyInMaps, "cache_salt");
  if (salt.is_string()) scope.salt = salt.bytes();
  // Our requests for an adapter always have a salt, so they could not use these pages.
  if (has_adapter && starts_prompt && !scope.salt && (extra_keys.is_array() || !event.is_array()))
    scope.plain_pages = 0;
  return scope;
}

// What a hit needs of the cache group that a store names. Nothing for a kind whose rule we lack.
std::optional<routing::GroupChanged::Need> read_need(const Msgpack& event, std::size_t block_size) {
  const Msgpack& kind = field(event, 10, "kv_cache_spec_kind");
  const bool has_window = kind == "sliding_window" || kind == "sliding_window_mla";
  if (!has_window && kind != "mamba") return std::nullopt;
  const auto tokens = [](const Msgpack& count) {
    return std::clamp<std::uint64_t>(count.is_null() ? 0 : count.integer(), 1, INT32_MAX);
  };
  const std::size_t stride =
      std::max<std::size_t>(tokens(field(event, 4, "block_size")) / block_size, 1);
  // The window includes the token that is being computed.
  const std::size_t before = tokens(field(event, 11, "kv_cache_spec_sliding_window")) - 1;
  const std::size_t span = stride * block_size;
  return {{.blocks = has_window ? std::max<std::size_t>((before + span - 1) / span, 1) : 1,
           .stride = stride}};
}

// With prefix_match_unit, vLLM also announces a single step of that size within a page.
bool is_part_of_a_page(const Msgpack& event, const StoredPages& pages, std::size_t page_size) {
  const Msgpack& size = field(event, 4, "block_size");
  const std::size_t tokens = pages.tokens.size();
  return pages.handles.size() == 1 && tokens > 0 && tokens < page_size && page_size % tokens == 0 &&
         !size.is_null() && size.integer() == tokens;
}

// vLLM sends an event for each block that it evicts. The index takes a run of them in one step.
void add_removal(routing::BlocksRemoved removed, std::vector<routing::KvEvent>& events) {
  auto* last = events.empty() ? nullptr : std::get_if<routing::BlocksRemoved>(&events.back());
  if (last != nullptr && last->tier == removed.tier) {
    last->handles.insert(last->handles.end(), removed.handles.begin(), removed.handles.end());
  } else {
    events.emplace_back(std::move(removed));
  }
}

}  // namespace

struct PublishedEvents::State {
  State(std::size_t size, bool counts_copies) : page_size(size), grouper(size, counts_copies) {}

  // A hybrid model reports each kind of cache as a group, under the same hashes. We follow the
  // first with full attention, since only that holds every token. Only a store on the GPU can
  // be relied on to name its kind.
  bool follows_group(const Msgpack& event, std::size_t position, bool is_gpu_store) {
    const Msgpack& group = field(event, position, "group_idx");
    if (group.is_null()) return true;
    const Msgpack& kind = field(event, 10, "kv_cache_spec_kind");
    const bool is_full = kind.is_null() || kind == "full_attention" || kind == "mla_attention" ||
                         kind == "sink_full_attention";
    if (is_gpu_store && is_full && !followed_group) followed_group = group.integer();
    return followed_group == group.integer();
  }

  // The other groups only say where a hit can end.
  void read_other_group(const Msgpack& event, std::size_t position, bool is_removal) {
    constexpr std::size_t kMaxGroups = 64;
    const std::uint64_t group = field(event, position, "group_idx").integer();
    const auto need = is_removal ? std::nullopt : read_need(event, block_size_for(page_size));
    if (need && needs.size() < kMaxGroups) {
      // A part of a page shows too small a stride.
      auto& known = needs.try_emplace(group, *need).first->second;
      if (need->stride > known.stride) known = *need;
    }
    if (const auto known = needs.find(group); known != needs.end())
      group_changes.push_back({group, known->second, is_removal, read_handles(event)});
  }

  void read_stored(const Msgpack& event, Tier tier, EventBatch& batch) {
    std::vector<TokenId> storage;
    const std::span<TokenId> tokens = read_tokens(event, storage);
    StoredPages pages{.handles = read_handles(event), .tokens = tokens, .tier = tier};
    if (tier == Tier::host && pages.tokens.empty()) {
      batch.events.emplace_back(grouper.store_by_handle(std::move(pages.handles), tier));
      return;
    }
    if (pages.tokens.size() != pages.handles.size() * page_size) {
      if (tier == Tier::host) return;  // A connector may offload in chunks of its own size.
      if (is_part_of_a_page(event, pages, page_size)) return;
      if (!pages.tokens.empty() && !pages.handles.empty()) ++batch.misfits;
      throw_invalid("the tokens do not fill the pages");
    }

    const Msgpack& parent = field(event, 2, "parent_block_hash");
    if (!parent.is_null()) pages.parent = read_handle(parent);

    mark_images(event, page_size, tokens);
    const Scope scope = read_scope(event, !pages.parent);
    if (scope.salt) pages.salt = routing::salt_hash(*scope.salt);
    pages.handles.resize(std::min(pages.handles.size(), scope.plain_pages));
    batch.events.emplace_back(grouper.store(pages));
  }

  void clear(EventBatch& batch) {
    grouper.clear();
    group_changes.clear();
    batch.events.emplace_back(routing::CacheCleared{});
  }

  void read_event(const Msgpack& event, EventBatch& batch) {
    const Msgpack& tag = field(event, 0, "type");
    if (tag == "BlockStored") {
      const auto tier = read_tier(event, 6);
      if (!tier) return;
      if (!follows_group(event, 9, tier == Tier::gpu)) return read_other_group(event, 9, false);
      read_stored(event, *tier, batch);
    } else if (tag == "BlockRemoved") {
      const auto tier = read_tier(event, 2);
      if (!tier) return;
      if (!follows_group(event, 3, false)) return read_other_group(event, 3, true);
      add_removal(grouper.remove(read_handles(event), *tier), batch.events);
    } else if (tag == "AllBlocksCleared") {
      clear(batch);
    } else {
      throw_invalid("an unknown tag");
    }
  }

  std::size_t page_size;
  PageGrouper grouper;
  std::optional<std::uint64_t> followed_group;
  std::map<std::uint64_t, routing::GroupChanged::Need> needs;  // by group
  // They go last in their batch, because the index can place only handles that it knows.
  std::vector<routing::GroupChanged> group_changes;
};

PublishedEvents::PublishedEvents(std::size_t page_size, bool counts_copies)
    : state_(std::make_unique<State>(page_size, counts_copies)) {}
PublishedEvents& PublishedEvents::operator=(PublishedEvents&&) noexcept = default;
PublishedEvents::~PublishedEvents() = default;

Result<EventBatch> PublishedEvents::read(std::string_view payload) {
  const Msgpack::Document document = Msgpack::parse(payload);
  if (document.values.empty() || !document.values.front()[1].is_array()) {
    return fail(ErrorKind::upstream, "the payload is not a msgpack batch of events");
  }
  EventBatch batch;
  if (state_->grouper.is_overfull()) state_->clear(batch);
  for (const Msgpack& event : document.values.front()[1]) {
    try {
      state_->read_event(event, batch);
    } catch (const Failure&) {
      ++batch.unreadable;
    }
  }
  for (routing::GroupChanged& change : std::exchange(state_->group_changes, {}))
    batch.events.emplace_back(std::move(change));
  return batch;
}

}  // namespace baton::engines
