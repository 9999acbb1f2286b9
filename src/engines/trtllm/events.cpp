#include <map>

#include "facts.h"
#include "page_grouper.h"
#include "replies.h"
#include "trtllm.h"

namespace baton::engines {
namespace {

using routing::Tier;

// A hash is an unsigned integer, or a digest in hex.
routing::EngineHandle read_polled_handle(Json hash) {
  if (const auto digest = hash.string()) return routing::salt_hash(*digest);
  const auto number = hash.unsigned_integer();
  if (!number) throw_invalid("not a hash");
  return *number;
}

Tier read_level(Json cache_level) {
  return cache_level.unsigned_integer().value_or(0) == 0 ? Tier::gpu : Tier::host;
}

// One rank's events, in their order.
class RankEvents {
 public:
  explicit RankEvents(std::size_t page_size) : page_size_(page_size), grouper_(page_size) {}

  void read(Json event, EventBatch& batch) {
    check_sequence(event["event_id"].unsigned_integer().value_or(next_id_.value_or(0)), batch);
    // With several attention windows each reports the same hashes, and only the largest keeps all.
    const std::uint64_t window = event["window_size"].unsigned_integer().value_or(0);
    if (window < window_) return;
    if (window > std::exchange(window_, window)) clear(batch);

    const Json data = event["data"];
    const auto type = data["type"].string();
    if (type == "stored") {
      for (auto& [pages, tokens] : read_stored(data, batch)) {
        pages.tokens = tokens;
        batch.events.emplace_back(grouper_.store(pages));
      }
    } else if (type == "removed") {
      std::vector<routing::EngineHandle> handles;
      for (const Json& hash : data["block_hashes"].items())
        handles.push_back(read_polled_handle(hash));
      // A removal names no level, and a block is in only one.
      batch.events.emplace_back(grouper_.remove(handles, Tier::gpu));
      if (has_offloaded_)
        batch.events.emplace_back(grouper_.remove(std::move(handles), Tier::host));
    } else if (type == "updated") {
      read_move(data, batch);
    } else if (type == "created") {
      clear(batch);
    } else {
      throw_invalid("an unknown type");
    }
  }

 private:
  // There is no replay, so after a gap or a restart nothing that we knew can be trusted.
  void check_sequence(std::uint64_t id, EventBatch& batch) {
    if (next_id_ && id != *next_id_) clear(batch);
    if (next_id_ && id < *next_id_) window_ = 0;
    if (next_id_ && id > *next_id_) batch.missed += id - *next_id_;
    next_id_ = id + 1;
  }

  void clear(EventBatch& batch) {
    if (!std::exchange(has_stored_, false)) return;
    grouper_.clear();
    batch.events.emplace_back(routing::CacheCleared{});
  }

  // An update may also change only a block's priority.
  void read_move(Json data, EventBatch& batch) {
    const Json level = data["cache_level"];
    if (!level["new_value"].is_set()) return;
    const Tier from = read_level(level["old_value"]);
    const Tier to = read_level(level["new_value"]);
    if (from == to) return;
    has_offloaded_ = true;
    const routing::EngineHandle handle = read_polled_handle(data["block_hash"]);
    batch.events.emplace_back(grouper_.store_by_handle({handle}, to));
    batch.events.emplace_back(grouper_.remove({handle}, from));
  }

  struct Chain {
    StoredPages pages;
    std::vector<TokenId> tokens;
  };

  // Each block names its own level, so the chain is cut wherever that changes.
  std::vector<Chain> read_stored(Json data, EventBatch& batch) {
    has_stored_ = true;
    std::vector<Chain> chains;
    std::optional<routing::EngineHandle> parent;
    if (data["parent_hash"].is_set()) parent = read_polled_handle(data["parent_hash"]);
    bool after_short_block = false;
    for (const Json& block : data["blocks"].items()) {
      if (!block["mm_keys"].items().empty()) break;  // Its tokens only stand in for an image.
      const std::vector<Json> tokens = block["tokens"].items();
      if (tokens.empty()) throw_invalid("a block without tokens");
      if (tokens.size() > page_size_ || after_short_block) {
        ++batch.misfits;
        throw_invalid("another page size");
      }
      after_short_block = tokens.size() < page_size_;

      const Tier tier = read_level(block["cache_level"]);
      if (tier == Tier::host) has_offloaded_ = true;
      if (chains.empty() || chains.back().pages.tier != tier)
        chains.push_back({{.parent = parent, .tier = tier}});
      auto& [pages, ids] = chains.back();
      for (const Json& token : tokens) ids.push_back(read_token(token["token_id"]));
      parent = read_polled_handle(block["block_hash"]);
      pages.handles.push_back(*parent);
      if (const auto salt = block["cache_salt"].string()) pages.salt = routing::salt_hash(*salt);
    }
    return chains;
  }

  std::size_t page_size_;
  PageGrouper grouper_;
  std::optional<std::uint64_t> next_id_;
  std::uint64_t window_ = 0;
  bool has_stored_ = false;
  bool has_offloaded_ = false;
};

class WorkerEvents final : public PolledEvents {
 public:
  explicit WorkerEvents(std::size_t page_size) : page_size_(page_size) {}

  Result<std::vector<EventBatch>> read(std::string_view body) override {
    JsonParser parser;
    const Json root = parser.parse(body).value_or(Json());
    if (!root.is_array())
      return fail(ErrorKind::upstream, "the answer is not a JSON list of events");

    std::map<std::size_t, EventBatch> by_rank;
    for (const Json& event : root.items()) {
      const std::size_t rank =
          event["attention_dp_rank"].unsigned_integer().value_or(0) % kMaxRanks;
      RankEvents& events = ranks_.try_emplace(rank, page_size_).first->second;
      EventBatch& batch = by_rank.try_emplace(rank, rank).first->second;
      if (!catching([&] { events.read(event, batch); })) ++batch.unreadable;
    }
    std::vector<EventBatch> batches;
    batches.reserve(by_rank.size());
    for (auto& [rank, batch] : by_rank) batches.push_back(std::move(batch));
    return batches;
  }

 private:
  std::size_t page_size_;
  std::map<std::size_t, RankEvents> ranks_;
};

}  // namespace

std::unique_ptr<PolledEvents> Trtllm::make_event_reader(std::size_t page_size) const {
  return std::make_unique<WorkerEvents>(page_size);
}

}  // namespace baton::engines
