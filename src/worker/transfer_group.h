#pragma once

#include "baton/transfer/transfer.h"

namespace baton::worker {

// A request's transfers, one for each of its rank's shards, seen as one.
class TransferGroup {
 public:
  // `begin` starts the transfer of one pool.
  template <class Begin>
  TransferGroup(std::span<const kv::Pool> pools, Begin begin) {
    shards_.reserve(pools.size());
    for (const kv::Pool& pool : pools) shards_.push_back(begin(pool));
  }

  // Failed if one has, and else that of the one that is furthest behind.
  kv::Phase phase() const;
  std::string error() const;
  const char* transport() const { return shards_.front().transport(); }
  std::string passed_over() const { return shards_.front().passed_over(); }
  std::string metadata() const { return shards_.front().metadata(); }

  void set_pages(const std::vector<kv::PageId>& pages);
  void mark_ready(std::size_t tokens);
  void seal(const std::string& metadata);

 private:
  std::vector<kv::Transfer> shards_;
};

}  // namespace baton::worker
