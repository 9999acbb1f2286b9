#include "lender.h"

#include "baton/base/big_endian.h"

namespace baton::worker {

std::string Prefix::encode() const {
  return std::string(last_page.data(), last_page.size()) + to_big_endian(tokens) +
         (must_be_exact ? '1' : '0') + kv_type;
}

std::optional<Prefix> Prefix::decode(std::string_view key) {
  Prefix prefix{};
  if (key.size() < prefix.encode().size()) return std::nullopt;
  key.remove_prefix(key.copy(prefix.last_page.data(), prefix.last_page.size()));
  prefix.tokens = *from_big_endian(key.substr(0, sizeof(std::uint64_t)));
  prefix.must_be_exact = key[sizeof(std::uint64_t)] != '0';
  prefix.kv_type = key.substr(sizeof(std::uint64_t) + 1);
  return prefix;
}

Lender::Lender(const Endpoint& endpoint, const Settings& settings, std::span<const kv::Pool> pools,
               kv::OnChange on_change)
    : settings_(settings),
      pools_(pools),
      on_change_(std::move(on_change)),
      sender_(endpoint.address, endpoint.options, on_change_) {
  for (const kv::Pool& shard : pools) sender_.prepare(shard);
}

void Lender::poll(PagePool& pool, PageBudget& budget) {
  loans_.remove_if([](const Loan& loan) { return loan.transfer->phase() >= kv::Phase::succeeded; });
  while (const auto fetch = sender_.next_fetch()) {
    if (const auto refusal = lend(*fetch, pool, budget)) sender_.refuse(fetch->room, *refusal);
  }
}

std::optional<std::string> Lender::lend(const kv::FetchRequest& fetch, PagePool& pool,
                                        PageBudget& budget) {
  const auto prefix = Prefix::decode(fetch.key);
  if (!prefix || prefix->tokens == 0 || prefix->tokens > settings_.capacity_tokens() ||
      prefix->tokens % settings_.page_tokens != 0)
    return "it keeps no prefix of that shape";
  if (prefix->kv_type != settings_.kv_type) return "its cache is of the type " + settings_.kv_type;
  if (prefix->must_be_exact && !settings_.deterministic) return "it is not deterministic";

  const std::size_t pages = prefix->tokens / settings_.page_tokens;
  std::list<Loan> fresh;
  Loan& loan = fresh.emplace_back(pool, budget, pages);
  if (!loan.claim.grow_to(pages)) return "its running requests need the memory";
  if (!loan.table.reuse_chain(prefix->last_page, pages)) return "the prefix is not in its cache";

  TransferGroup& transfer = loan.transfer.emplace(pools_, [&](const kv::Pool& shard) {
    return sender_.offer(shard, prefix->manifest(fetch.room), on_change_);
  });
  transfer.set_pages({loan.table.pages().begin(), loan.table.pages().end()});
  transfer.mark_ready(prefix->tokens);
  transfer.seal("");
  loans_.splice(loans_.end(), fresh);
  return std::nullopt;
}

}  // namespace baton::worker
