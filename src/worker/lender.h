#pragma once

#include <list>

#include "page_budget.h"
#include "page_pool.h"
#include "settings.h"
#include "transfer_group.h"

namespace baton::worker {

// What one rank asks another for: the whole pages at a prompt's start.
struct Prefix {
  Digest last_page;  // which stands for the salt and every token
  std::size_t tokens = 0;
  bool must_be_exact = false;  // so only a deterministic rank may lend it
  std::string kv_type;

  kv::Manifest manifest(std::uint64_t room) const { return {room, tokens, shorten(last_page)}; }
  std::string encode() const;
  static std::optional<Prefix> decode(std::string_view key);
};

// Lends a rank's cached prefixes to the peers that ask, and keeps their pages until they are sent.
class Lender {
 public:
  struct Endpoint {
    kv::Peer address;
    kv::Options options;
  };

  // `on_change` is called from other threads when `poll` has something to do.
  Lender(const Endpoint& endpoint, const Settings& settings, std::span<const kv::Pool> pools,
         kv::OnChange on_change);

  std::uint16_t port() const { return sender_.port(); }
  // The pool and the budget must outlive this.
  void poll(PagePool& pool, PageBudget& budget);

 private:
  // In this order, so that the transfer has let go of the pages before they are released.
  struct Loan {
    Loan(PagePool& pool, PageBudget& budget, std::size_t pages)
        : claim(budget, pages), table(pool, "") {}

    PageBudget::Claim claim;
    PageTable table;
    std::optional<TransferGroup> transfer;
  };

  // Returns why it cannot.
  std::optional<std::string> lend(const kv::FetchRequest& fetch, PagePool& pool,
                                  PageBudget& budget);

  const Settings& settings_;
  std::span<const kv::Pool> pools_;
  kv::OnChange on_change_;
  kv::Sender sender_;
  std::list<Loan> loans_;
};

}  // namespace baton::worker
