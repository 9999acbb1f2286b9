#include "recent_requests.h"

namespace baton::server {

void RecentRequests::keep(RequestRecord record) {
  if (!record.outcome) record.outcome.error().message = loggable_message(record.outcome.error());
  const std::scoped_lock lock(mutex_);
  std::deque<RequestRecord>& records = record.ended ? ended_ : unfinished_;
  if (records.size() == kKept) records.pop_front();
  records.push_back(std::move(record));
}

std::vector<RequestRecord> RecentRequests::latest(std::size_t count) const {
  const std::scoped_lock lock(mutex_);
  return {ended_.rbegin(),
          ended_.rbegin() + static_cast<std::ptrdiff_t>(std::min(count, ended_.size()))};
}

// Looking up is rare and keeping is not, so there is no index to maintain.
std::optional<RequestRecord> RecentRequests::find(std::string_view id) const {
  const std::scoped_lock lock(mutex_);
  const RequestRecord* latest = nullptr;
  for (const auto* records : {&unfinished_, &ended_}) {
    for (const RequestRecord& record : *records) {
      if (record.id == id && (latest == nullptr || record.received >= latest->received))
        latest = &record;
    }
  }
  return latest != nullptr ? std::optional(*latest) : std::nullopt;
}

}  // namespace baton::server
