#pragma once

#include <map>
#include <set>

#include "baton/fleet/worker.h"

namespace baton::fleet {

// Decides who belongs to a fleet, from the config, from what its names resolve to, and from what
// the operator has changed since.
class Membership {
 public:
  struct Member {
    WorkerConfig config;
    bool is_drained = false;
  };

  // The workers of the earlier config stay until `drop_leavers`.
  void configure(std::vector<WorkerConfig> workers);
  std::set<net::Address> leavers() const;
  void drop_leavers();

  std::vector<std::string> names_to_resolve() const;
  // A name server that restarts may deny a name for a moment, so it must do so this often in a row.
  static constexpr int kEmptyAnswersToLeave = 5;
  void set_hosts(const std::string& name, std::vector<std::string> hosts);
  // Keeps the name's other hosts. Returns whether one of these is new and one of those is to leave.
  bool add_hosts(const std::string& name, const std::vector<std::string>& hosts);

  // It replaces one that was added before.
  Result<> add(WorkerConfig worker);
  Result<> set_standing(const net::Address& worker, Standing standing);

  std::vector<Member> members() const;

 private:
  // With those that were removed.
  std::vector<WorkerConfig> known() const;
  bool knows(const net::Address& worker) const;
  void forget_the_unknown();

  std::vector<WorkerConfig> configured_;
  std::vector<WorkerConfig> leavers_;
  std::vector<WorkerConfig> added_;
  std::map<std::string, std::vector<std::string>> hosts_;
  std::map<std::string, int> empty_answers_;
  std::map<net::Address, Standing> standings_;
};

}  // namespace baton::fleet
