#pragma once

#include "runs.h"

namespace baton::routing::trie {

// One cache's bits in the runs. It counts, since an engine may tell apart blocks that are equal to
// us. Changes to neighbouring blocks are gathered, and take effect together by the next `flush`.
class Holdings {
 public:
  // Which of the cache's two bits a change is for.
  struct Bits {
    bool on_gpu = false;
    bool in_any_tier = false;

    bool operator==(const Bits&) const = default;
  };

  Holdings(Runs& runs, std::uint32_t cache);

  // Flush between these two.
  void add(Place place, Bits bits);
  void remove(Place place, Bits bits);
  void flush();

  // Drops all that it holds, which is in these runs.
  void clear(std::span<const RunId> ids);
  // The hashes that it keeps in memory: its own, and those of the holes before them in their runs.
  std::size_t extent() const { return extent_; }

 private:
  struct Change {
    RunId run = kNoRun;
    Range range;
    Bits bits;
    bool adds = false;
  };

  void gather(Place place, Bits bits, bool adds);
  void apply(const Change& change, bool on_gpu);
  bool remove_repeat(Place place, bool on_gpu);

  Runs* runs_;
  Holder on_gpu_;
  Holder in_any_tier_;
  Change pending_;
  // How often a bit was added while it was set. Nearly always empty.
  boost::unordered_flat_map<std::uint64_t, std::uint32_t> repeats_;
  std::size_t extent_ = 0;
};

}  // namespace baton::routing::trie
