#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "baton/telemetry/request_record.h"

namespace baton::telemetry {

// The records of the latest requests. Safe to use from many threads.
class RecentRequests {
 public:
  using Key = std::pair<std::string, TimePoint>;  // the id and the time of arrival

  static constexpr std::size_t kKept = 4096;

  // A request is kept when it begins to wait, when it is sent, and at its end.
  void keep(RequestRecord record);
  // Lists a request as running no longer.
  void forget(const Key& key);
  // Of those that have ended, the newest first.
  std::vector<RequestRecord> latest(std::size_t count) const;
  // Clients can repeat an id, and then the latest counts.
  std::optional<RequestRecord> find(std::string_view id) const;

 private:
  mutable std::mutex mutex_;
  std::map<Key, RequestRecord> running_;  // admission bounds them
  std::deque<RequestRecord> ended_;
};

}  // namespace baton::telemetry
