#include "reception.h"

#include <map>

#include "checks.h"

namespace baton::kv {
namespace {

struct Proposal {
  const char* name;
  std::unique_ptr<Inlet> inlet;
};

}  // namespace

void Reception::receive_part(const Attempt& attempt) {
  Link& link = attempt.link;
  const Link::Serving serving(link, this);
  Expect expect{attempt.id, wanted_, attempt.sender_index, without_offsets(target_.layout())};
  std::map<std::string_view, Proposal> proposals;
  for (const auto& candidate : attempt.transports) {
    std::unique_ptr<Inlet> inlet = candidate->propose(link, target_, expect);
    if (!inlet) continue;
    expect.transports.emplace_back(candidate->name());
    proposals.emplace(candidate->name(), Proposal{candidate->name(), std::move(inlet)});
  }
  link.send(expect);

  const auto answer = link.receive_as<Accept>(attempt.id);
  const auto chosen = proposals.extract(answer.transport);
  if (!chosen) throw TransferError("the peer chose a transport that was not proposed");
  proposals.clear();
  Route route(link, *this, attempt.id, Link::Side::receiver, target_, answer.layout);
  chosen.mapped().inlet->open(route, answer);
  attempt.on_accept(route.peer.shard.count());
  join(route, attempt.sender_index, chosen.mapped().name);
  link.wait_until([this] { return phase == Phase::matched; }).unlock();
  link.send(Start{attempt.id});

  Seal seal = receive_rows(route, *chosen.mapped().inlet);
  link.send(Done{attempt.id});
  // Only the last stage knows the first token, and its first rank speaks for it.
  const Shard& sender = route.peer.shard;
  if (sender.stage + 1 == sender.stages && sender.tp_rank == 0) {
    const std::scoped_lock lock(mutex);
    metadata = std::move(seal.metadata);
  }
}

void Reception::finish_part() {
  const std::scoped_lock lock(mutex);
  if (++sealed_ == group_->count()) advance_to(Phase::succeeded);
}

// No sender starts until all have agreed and their slices are known to add up.
void Reception::join(const Route& route, std::uint64_t sender_index, const char* chosen) {
  const Shard& sender = route.peer.shard;
  const std::scoped_lock lock(mutex);
  if (!group_) group_ = sender;
  if (sender.index() != sender_index || sender.tp_size != group_->tp_size ||
      sender.stages != group_->stages) {
    throw TransferError("the prefill ranks disagree on their places in the group");
  }
  slices_.insert(slices_.end(), route.slices.begin(), route.slices.end());
  if (++agreed_ < group_->count()) return;
  check_coverage(target_.layout(), std::move(slices_));
  transport = chosen;
  advance_to(Phase::matched);
}

// Rows come in order, so no byte is written twice and none is left out.
Seal Reception::receive_rows(Route& route, Inlet& inlet) const {
  const Layout& layout = target_.layout();
  const PageList own{reserved_, wanted_.first_token / layout.page_tokens, layout.page_rows()};
  RowRange missing = route.wanted_rows(wanted_);
  Message message = route.link.receive();
  for (; std::holds_alternative<Data>(message); message = route.link.receive()) {
    const auto data = Link::expect_type<Data>(std::move(message), route.id);
    if (data.first_row != missing.begin || data.rows == 0 || data.rows > missing.size() ||
        data.rows > route.max_rows()) {
      throw TransferError("the peer sent rows that are not the next ones in the plan");
    }
    const RowRange rows{missing.begin, missing.begin + data.rows};
    require_equal("the size of the rows", data.bytes, route.announce(rows).bytes);
    inlet.receive(route, own, rows, data);
    missing.begin = rows.end;
  }

  auto seal = Link::expect_type<Seal>(std::move(message), route.id);
  if (missing.size() > 0) {
    throw TransferError("the peer sealed after " + std::to_string(missing.begin) + " of " +
                        std::to_string(missing.end) + " rows");
  }
  require_within("the size of the peer's metadata", seal.metadata.size(), 0, kMaxMetadataBytes);
  return seal;
}

}  // namespace baton::kv
