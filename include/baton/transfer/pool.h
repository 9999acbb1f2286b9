#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

// libbaton_kv moves paged caches from a prefill worker to a decode worker. docs/transfer.md gives
// its protocol and the rules that it keeps.
namespace baton::kv {

using PageId = std::uint32_t;

// One kind of state, such as the KV cache or an indexer's keys. Its pages lie side by side.
struct Component {
  std::string name;
  std::byte* base = nullptr;
  std::size_t page_bytes = 0;
  // If a page is one row for each token, the size of a row: only valid rows are then sent. If 0,
  // pages move whole, and their owner must leave no other request's data in them.
  std::size_t token_bytes = 0;

  std::byte* page(PageId id) const { return base + std::size_t{id} * page_bytes; }
};

// A rank's cache memory. One page number addresses all components.
struct Pool {
  std::string model;  // names the weights and the element format; both sides must agree on it
  std::size_t page_tokens = 0;
  std::size_t page_count = 0;
  std::vector<Component> components;

  std::size_t pages_for(std::size_t tokens) const {
    return (tokens + page_tokens - 1) / page_tokens;
  }
};

// What is to be moved. Each side derives its page counts from this.
struct Manifest {
  std::uint64_t room = 0;  // chosen by the router, anew for each attempt
  std::uint64_t token_count = 0;
  std::uint64_t token_digest = 0;
  std::uint64_t first_token = 0;  // the receiver holds the pages before it; the sender leaves it 0
};

}  // namespace baton::kv
