#include "baton/telemetry/recent_requests.h"

namespace baton::telemetry {

void RecentRequests::forget(const Key& key) {
  const std::scoped_lock lock(mutex_);
  running_.erase(key);
}

void RecentRequests::keep(RequestRecord record) {
  if (!record.outcome) record.outcome.error().message = loggable_message(record.outcome.error());
  const std::scoped_lock lock(mutex_);
  if (!record.ended) {
    Key key{record.id, record.received};
    running_.insert_or_assign(std::move(key), std::move(record));
    return;
  }
  if (ended_.size() == kKept) ended_.pop_front();
  ended_.push_back(std::move(record));
}

std::vector<RequestRecord> RecentRequests::latest(std::size_t count) const {
  const std::scoped_lock lock(mutex_);
  return {ended_.rbegin(),
          ended_.rbegin() + static_cast<std::ptrdiff_t>(std::min(count, ended_.size()))};
}

// Looking up is rare and keeping is not, so those that have ended have no index.
std::optional<RequestRecord> RecentRequests::find(std::string_view id) const {
  const std::scoped_lock lock(mutex_);
  const RequestRecord* latest = nullptr;
  const auto consider = [&](const RequestRecord& record) {
    if (record.id == id && (latest == nullptr || record.received >= latest->received))
      latest = &record;
  };
  for (const auto& [key, record] : running_) consider(record);
  for (const RequestRecord& record : ended_) consider(record);
  return latest != nullptr ? std::optional(*latest) : std::nullopt;
}

}  // namespace baton::telemetry
