#include "baton/sizing/recorder.h"

#include "baton/base/log.h"
#include "baton/net/thread_pool.h"

#include "inbox.h"
#include "recording_writer.h"

namespace baton::sizing {
namespace {

constexpr auto kWriteInterval = std::chrono::milliseconds(200);
constexpr auto kRetryInterval = std::chrono::seconds(10);

}  // namespace

class Recorder::Thread {
 public:
  explicit Thread(const RecordSettings& settings) : folder_(settings.folder), writer_(settings) {
    pool_.post([this] { tick(); });
  }
  ~Thread() {
    const WaitForMemory wait;
    pool_.post([this] { write_waiting(); });
  }

  void note(std::string model, replay::Served request) {
    const std::size_t tokens = request.prompt->tokens();
    if (tokens > 0) inbox_.add({std::move(model), std::move(request)}, tokens);
  }
  Totals totals() const { return {written_, inbox_.dropped(), failed_}; }

 private:
  struct Item {
    std::string model;
    replay::Served request;
  };

  void tick() {
    pool_.set_alarm(Clock::now() + kWriteInterval, [this] { tick(); });
    write_waiting();
  }

  void write_waiting() {
    inbox_.take_all([this](const Item& item) { ++(write(item) ? written_ : failed_); });
  }

  bool write(const Item& item) {
    if ((retry_at_ && Clock::now() < *retry_at_) || !writer_.fits(item.model, item.request))
      return false;
    // A step of the wall clock must not reorder a run's requests.
    const double time = started_unix_ + to_seconds(item.request.arrival - started_);
    const Result<> outcome = writer_.write(item.model, item.request, time);
    if (outcome && retry_at_) log::info("recording to {} again", folder_.string());
    if (!outcome && !retry_at_) {
      log::warning("cannot record to {}: {}; requests are left out until it works again",
                   folder_.string(), outcome.error().message);
    }
    retry_at_ = outcome ? std::nullopt : std::optional(Clock::now() + kRetryInterval);
    return outcome.has_value();
  }

  std::filesystem::path folder_;
  TimePoint started_ = Clock::now();
  double started_unix_ = unix_seconds();
  RecordingWriter writer_;
  std::optional<TimePoint> retry_at_;  // after a failure
  Inbox<Item> inbox_;
  std::atomic<std::uint64_t> written_ = 0;
  std::atomic<std::uint64_t> failed_ = 0;
  net::ThreadPool pool_{"record", 1};  // last, so that its jobs end before the rest goes
};

Result<std::unique_ptr<Recorder>> Recorder::open(const RecordSettings& settings) {
  auto thread = catching([&] { return std::make_unique<Thread>(settings); });
  if (!thread) {
    return fail(thread.error().kind, "cannot record to {}: {}", settings.folder.string(),
                thread.error().message);
  }
  return std::unique_ptr<Recorder>(new Recorder(std::move(*thread)));
}

Recorder::Recorder(std::unique_ptr<Thread> thread) : thread_(std::move(thread)) {}
Recorder::~Recorder() = default;

void Recorder::note(std::string model, replay::Served request) {
  thread_->note(std::move(model), std::move(request));
}

Recorder::Totals Recorder::totals() const {
  return thread_->totals();
}

}  // namespace baton::sizing
