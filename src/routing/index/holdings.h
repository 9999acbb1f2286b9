#pragma once

#include <boost/unordered/unordered_flat_set.hpp>

#include "runs.h"

namespace baton::routing::trie {

// One cache's bits in the runs. It counts, since an engine may tell apart blocks that are equal to
// us.
class Holdings {
 public:
  // Which of the cache's two bits a change is for.
  struct Bits {
    bool on_gpu = false;
    bool in_any_tier = false;

    bool operator==(const Bits&) const = default;
  };

  // To blocks that lie next to each other. With no run it changes nothing.
  struct Change {
    static Change adding(Place place, Bits bits) {
      return {place.run, Range::at(place.offset), bits, true};
    }
    static Change removing(Place place, Bits bits) {
      return {place.run, Range::at(place.offset), bits, false};
    }

    // Takes in the same change to the neighbouring blocks, and refuses any other.
    bool join(const Change& other) {
      if (run != other.run || bits != other.bits || adds != other.adds) return false;
      if (range.end != other.range.begin && range.begin != other.range.end) return false;
      range = {std::min(range.begin, other.range.begin), std::max(range.end, other.range.end)};
      return true;
    }

    RunId run = kNoRun;
    Range range;
    Bits bits;
    bool adds = false;
  };

  Holdings(Runs& runs, std::uint32_t cache);

  void apply(const Change& change);
  void clear();

  // Those in which it holds a block.
  std::vector<RunId> runs() const { return {held_runs_.begin(), held_runs_.end()}; }
  // The hashes that it keeps in memory: its own, and those of the holes before them in their runs.
  std::size_t extent() const { return extent_; }

 private:
  void add_bit(const Change& change, bool on_gpu);
  void remove_bit(const Change& change, bool on_gpu);

  Runs* runs_;
  Holder on_gpu_;
  Holder in_any_tier_;
  boost::unordered_flat_set<RunId> held_runs_;
  // How often a bit was added while it was set. Nearly always empty.
  boost::unordered_flat_map<std::uint64_t, std::uint32_t> repeats_;
  std::size_t extent_ = 0;
};

}  // namespace baton::routing::trie
