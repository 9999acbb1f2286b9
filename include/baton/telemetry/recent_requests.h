#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "baton/telemetry/request_record.h"

namespace baton::telemetry {

// The records of the latest requests. Safe to use from many threads.
class RecentRequests {
 public:
  using Record = std::shared_ptr<const RequestRecord>;

  static constexpr std::size_t kKept = 4096;

  // A copy of how a request stands: when it begins to wait, and when it is sent.
  void keep_running(const RequestRecord& record);
  void forget_running(const RequestRecord& record);
  void keep_ended(Record record);
  // Of those that have ended and had a valid key, the newest first.
  std::vector<Record> latest(std::size_t count) const;
  // Clients can repeat an id, and then the latest counts. Null if there is none.
  Record find(std::string_view id) const;

 private:
  mutable std::mutex mutex_;
  std::map<const RequestRecord*, Record> running_;  // admission bounds them
  std::deque<Record> ended_;
  // They are kept apart, so that a client with no key cannot push the others out.
  std::deque<Record> unauthorized_;
};

}  // namespace baton::telemetry
