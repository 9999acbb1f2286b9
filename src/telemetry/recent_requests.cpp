#include "baton/telemetry/recent_requests.h"

namespace baton::telemetry {

void RecentRequests::keep_running(const RequestRecord& record) {
  Record copy = std::make_shared<RequestRecord>(record);
  const std::scoped_lock lock(mutex_);
  running_[&record].swap(copy);
}

void RecentRequests::forget_running(const RequestRecord& record) {
  const std::scoped_lock lock(mutex_);
  running_.erase(&record);
}

void RecentRequests::keep_ended(Record record) {
  const std::scoped_lock lock(mutex_);
  std::deque<Record>& list = record->is_authorized ? ended_ : unauthorized_;
  if (list.size() == kKept) list.pop_front();
  list.push_back(std::move(record));
}

std::vector<RecentRequests::Record> RecentRequests::latest(std::size_t count) const {
  const std::scoped_lock lock(mutex_);
  return {ended_.rbegin(),
          ended_.rbegin() + static_cast<std::ptrdiff_t>(std::min(count, ended_.size()))};
}

// Looking up is rare and keeping is not, so there is no index.
RecentRequests::Record RecentRequests::find(std::string_view id) const {
  const std::scoped_lock lock(mutex_);
  Record latest;
  const auto consider = [&](const Record& record) {
    if (record->id == id && (!latest || record->arrived >= latest->arrived)) latest = record;
  };
  for (const auto& [original, record] : running_) consider(record);
  std::ranges::for_each(ended_, consider);
  if (!latest) std::ranges::for_each(unauthorized_, consider);
  return latest;
}

}  // namespace baton::telemetry
