#pragma once

#include "transports/choice.h"

namespace baton::kv {

// One shard's transfer on the receiving side. It has a link to every shard of the prefill group.
class Reception : public TransferState {
 public:
  Reception(Pool target, const Manifest& wanted, std::vector<PageId> reserved)
      : target_(std::move(target)), wanted_(wanted), reserved_(std::move(reserved)) {}

  // What the link to one sender needs beside the reception.
  struct Attempt {
    Link& link;
    AttemptId id;
    std::uint64_t sender_index;
    Transports& transports;
    // Called with the size of the prefill group, once this sender has agreed.
    std::function<void(std::uint64_t)> on_accept;
  };

  // Returns once this sender's part is in place and sealed, and throws if it cannot be.
  void receive_part(const Attempt& attempt);
  // Counts that part. The transfer succeeds with the last.
  void finish_part();

  std::uint64_t room() const { return wanted_.room; }

 private:
  void receive_by(Inlet& inlet, Route& route, const Attempt& attempt);
  void join(const Route& route, std::uint64_t sender_index);
  Seal receive_rows(Route& route, Inlet& inlet) const;

  const Pool target_;
  const Manifest wanted_;
  const std::vector<PageId> reserved_;

  // Under the mutex.
  std::optional<Shard> group_;  // the first sender to agree, for its sizes
  std::vector<Slice> slices_;
  std::uint64_t agreed_ = 0;
  std::uint64_t sealed_ = 0;
};

}  // namespace baton::kv
