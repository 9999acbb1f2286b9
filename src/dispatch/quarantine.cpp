#include "baton/dispatch/quarantine.h"

#include <algorithm>

namespace baton::dispatch {
namespace {

using namespace std::chrono_literals;

// A death adds 2, or 1 if the reply had come far and goes on from there.
constexpr int kEnoughSuspicion = 4;
// With this much it is refused, however its isolated attempts went.
constexpr int kOverwhelmingSuspicion = 10;
// After one death, a request that had given this many tokens need not be isolated. Most requests on
// a busy worker have, and their streams go on at once.
constexpr std::size_t kUnlikelyCulpritTokens = 16;
// Workers that die together, as those of one host do, are all dead by the end of this.
constexpr auto kPauseAfterDeath = 250ms;
// A suspect that has had no turn by then goes among the others, and so cannot be refused.
constexpr auto kLongestWait = 30s;
constexpr auto kLongestRouting = 10s;
// A suspect asks again after this long for each that is ahead of it.
constexpr auto kShortestIsolation = 4ms;
constexpr int kMostCountedAhead = 50;
constexpr std::size_t kMostRecords = 65536;

// How far from an earlier death a later one may come and still be at the same point.
std::size_t margin_around(std::size_t tokens) {
  return tokens == 0 ? 0 : 2 + tokens / 4;
}

}  // namespace

Quarantine::Attempt::~Attempt() {
  if (!place_ && !is_isolated_) return;
  const std::scoped_lock lock(quarantine_.mutex_);
  leave_line();
  if (quarantine_.isolation_ && quarantine_.isolation_->attempt == this)
    quarantine_.isolation_.reset();
}

void Quarantine::Attempt::leave_line() {
  if (place_) quarantine_.line_.erase(*std::exchange(place_, std::nullopt));
}

Result<std::optional<TimePoint>> Quarantine::Attempt::ask_to_start(TimePoint now) {
  if (!place_ && !quarantine_.has_records_) return std::nullopt;
  const std::scoped_lock lock(quarantine_.mutex_);
  std::optional<Isolation>& isolation = quarantine_.isolation_;
  if (isolation && isolation->ends <= now) quarantine_.pass_isolation();

  const Record* record = quarantine_.find(fingerprint_, now);
  const bool needs_isolation =
      record != nullptr && record->needs_isolation && now < came_ + kLongestWait;
  if (!needs_isolation) leave_line();
  if (record == nullptr) return std::nullopt;
  if (record->is_refused) return std::unexpected(refusal());

  std::set<Place>& line = quarantine_.line_;
  if (needs_isolation && !place_)
    place_ = *line.emplace(record->tokens, record->ran_for, ++quarantine_.arrivals_).first;
  if (now < record->died + kPauseAfterDeath) return record->died + kPauseAfterDeath;
  if (!needs_isolation) return std::nullopt;
  // The router may not know of that death yet, and would send it to the same worker.
  if (const TimePoint calm = quarantine_.last_death_ + kPauseAfterDeath; now < calm) return calm;

  int ahead = isolation ? 1 : 0;
  for (auto other = line.begin(); *other != *place_ && ahead < kMostCountedAhead; ++other) ++ahead;
  if (ahead > 0) return now + ahead * kShortestIsolation;
  leave_line();
  isolation = {this, fingerprint_, now + kLongestRouting};
  is_isolated_ = true;
  tokens_to_pass_ = record->tokens + margin_around(record->tokens) + 1;
  return std::nullopt;
}

// A reply that shows nothing before its end would otherwise hold up the other suspects for long.
void Quarantine::Attempt::note_sent(TimePoint now) {
  began_ = now;
  if (!is_isolated_) return;
  const std::scoped_lock lock(quarantine_.mutex_);
  const Record* record = quarantine_.find(fingerprint_, now);
  if (record != nullptr && quarantine_.isolation_ && quarantine_.isolation_->attempt == this)
    quarantine_.isolation_->ends = now + 1s + 2 * record->ran_for;
}

void Quarantine::Attempt::note_output(std::size_t tokens) {
  if (!is_isolated_ || tokens < tokens_to_pass_) return;
  is_isolated_ = false;
  const std::scoped_lock lock(quarantine_.mutex_);
  if (quarantine_.isolation_ && quarantine_.isolation_->attempt == this)
    quarantine_.pass_isolation();
}

bool Quarantine::Attempt::note_failure(const AttemptFailure& failure, TimePoint now) {
  if (!failure.is_death()) return false;
  const std::scoped_lock lock(quarantine_.mutex_);
  quarantine_.last_death_ = now;
  auto& records = quarantine_.records_;
  if (quarantine_.find(fingerprint_, now) == nullptr && records.size() == kMostRecords)
    records.erase(records.begin());
  Record& record = records[fingerprint_];
  quarantine_.has_records_ = true;
  // What was running at the last death, such as another choice, died in the same event.
  if (record.is_refused || (record.deaths > 0 && began_ <= record.died)) return false;

  const bool was_alone = quarantine_.isolation_ && quarantine_.isolation_->attempt == this;
  const bool was_decoding = failure.legs[failure.reporter].role == Role::decode;
  const bool is_same_point = was_decoding == record.was_decoding &&
                             failure.tokens_seen + margin_around(record.tokens) >= record.tokens;
  ++record.deaths;
  record.suspicion += failure.tokens_gained >= kFarIntoReply ? 1 : 2;
  record.died = now;
  record.was_decoding = was_decoding;
  record.tokens = failure.tokens_seen;
  record.ran_for = now - began_;
  record.needs_isolation = record.deaths > 1 || record.tokens < kUnlikelyCulpritTokens;
  record.is_refused =
      record.suspicion >= (was_alone && is_same_point ? kEnoughSuspicion : kOverwhelmingSuspicion);
  if (was_alone) quarantine_.isolation_.reset();
  return record.is_refused;
}

Error Quarantine::refusal() {
  return {.kind = ErrorKind::invalid,
          .message = fmt::format("workers kept dying while they served this very request, so it is "
                                 "refused for {} minutes",
                                 kRefusalTime.count()),
          .code = "request_quarantined"};
}

bool Quarantine::holds(std::uint64_t fingerprint, TimePoint now) const {
  if (!has_records_) return false;
  const std::scoped_lock lock(mutex_);
  const auto found = records_.find(fingerprint);
  return found != records_.end() && found->second.is_refused &&
         now < found->second.died + kRefusalTime;
}

void Quarantine::clear(std::uint64_t fingerprint) {
  if (!has_records_) return;
  const std::scoped_lock lock(mutex_);
  records_.erase(fingerprint);
  has_records_ = !records_.empty();
}

Quarantine::Record* Quarantine::find(std::uint64_t fingerprint, TimePoint now) {
  const auto found = records_.find(fingerprint);
  if (found == records_.end()) return nullptr;
  if (now < found->second.died + kRefusalTime) return &found->second;
  records_.erase(found);
  return nullptr;
}

void Quarantine::pass_isolation() {
  const auto found = records_.find(std::exchange(isolation_, std::nullopt)->fingerprint);
  if (found != records_.end()) found->second.needs_isolation = false;
}

}  // namespace baton::dispatch
