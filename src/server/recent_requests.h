#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "request_record.h"

namespace baton::server {

// The records of the latest requests. Safe to use from many threads.
class RecentRequests {
 public:
  static constexpr std::size_t kKept = 4096;

  // A request is kept when it begins to wait, when it is sent, and at its end.
  void keep(RequestRecord record);
  // Of those that have ended, the newest first.
  std::vector<RequestRecord> latest(std::size_t count) const;
  // Clients can repeat an id, and then the latest counts.
  std::optional<RequestRecord> find(std::string_view id) const;

 private:
  mutable std::mutex mutex_;
  // By id and time of arrival. Admission bounds them.
  std::map<std::pair<std::string, TimePoint>, RequestRecord> running_;
  std::deque<RequestRecord> ended_;
};

}  // namespace baton::server
