#include "reception.h"

#include "checks.h"

namespace baton::kv {

// Each round that fails adds an objection, so the sender refuses once no transport is left.
void Reception::receive_part(const Attempt& attempt) {
  Link& link = attempt.link;
  const Link::Serving serving(link, this);
  Expect expect{attempt.id, wanted_, attempt.sender_index, without_offsets(target_.layout())};
  while (true) {
    Transports::Proposals proposals = attempt.transports.propose(link, target_, expect);
    link.send(expect);
    const auto answer = link.receive_as<Accept>(attempt.id);
    Route route(link, *this, attempt.id, Link::Side::receiver, target_, answer.layout, answer.terms,
                attempt.transports.end().options);
    const auto inlet = attempt.transports.open(std::move(proposals), route, answer, expect);
    if (!inlet) continue;
    note_choice(route, answer);
    try {
      return receive_by(*inlet, route, attempt);
    } catch (const Unusable& error) {
      attempt.transports.note_failure(answer, error.what(), Clock::now());
      throw;
    }
  }
}

void Reception::receive_by(Inlet& inlet, Route& route, const Attempt& attempt) {
  Link& link = attempt.link;
  attempt.on_accept(route.peer.shard.count());
  join(route, attempt.sender_index);
  link.wait_until([this] { return phase == Phase::matched; }).unlock();
  link.send(Start{attempt.id});

  Seal seal = receive_rows(route, inlet);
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
void Reception::join(const Route& route, std::uint64_t sender_index) {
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
  advance_to(Phase::matched);
}

Seal Reception::receive_rows(Route& route, Inlet& inlet) const {
  const Layout& layout = target_.layout();
  const PageList own{reserved_, wanted_.first_token / layout.page_tokens, layout.page_rows()};
  const RowRange wanted = route.wanted_rows(wanted_);
  Progress progress(route.slices.size(), wanted);
  Message message = route.link.receive();
  for (; std::holds_alternative<Data>(message); message = route.link.receive()) {
    const auto data = Link::expect_type<Data>(std::move(message), route.id);
    const Chunk chunk{data.first_slice, data.slices, {data.first_row, data.first_row + data.rows}};
    progress.advance(chunk, route.max_rows());
    require_equal("the size of the rows", data.bytes, route.announce(chunk).bytes);
    inlet.receive(route, own, chunk, data);
  }

  auto seal = Link::expect_type<Seal>(std::move(message), route.id);
  if (!progress.is_complete()) {
    throw TransferError("the peer sealed after " + std::to_string(progress.least()) + " of " +
                        std::to_string(wanted.end) + " rows");
  }
  require_within("the size of the peer's metadata", seal.metadata.size(), 0, kMaxMetadataBytes);
  return seal;
}

}  // namespace baton::kv
