#pragma once

#include <map>
#include <set>

#include "baton/fleet/worker.h"

namespace baton::fleet {

// Decides who belongs to a fleet, from what its sources list and from what the operator has
// changed.
class Membership {
 public:
  struct Member {
    WorkerConfig config;
    bool is_drained = false;
  };

  // Workers that are no longer listed stay until `drop_leavers`. Returns whether any is new.
  bool set_listed(std::vector<WorkerConfig> workers);
  std::set<net::Address> leavers() const;
  void drop_leavers();

  // It replaces one that was added before.
  Result<> add(WorkerConfig worker);
  Result<> set_standing(const net::Address& worker, Standing standing);

  std::vector<Member> members() const;

 private:
  // With those that were removed.
  std::vector<WorkerConfig> known() const;
  bool knows(const net::Address& worker) const;
  void forget_the_unknown();

  std::vector<WorkerConfig> listed_;
  std::vector<WorkerConfig> leavers_;
  std::vector<WorkerConfig> added_;
  std::map<net::Address, Standing> standings_;
};

}  // namespace baton::fleet
