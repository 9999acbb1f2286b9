#include "baton/sizing/sizer.h"

#include <ctime>

#include "baton/base/log.h"
#include "baton/net/thread_pool.h"

#include "advisor.h"
#include "inbox.h"

namespace baton::sizing {
namespace {

constexpr auto kTakeInterval = std::chrono::milliseconds(500);
constexpr auto kWorkerStartup = std::chrono::minutes(2);
constexpr int kNiceness = 15;
// After a review the thread rests this many times as long, so it takes at most a fifth of a core.
constexpr double kRestPerWork = 4;

// Ends a review when the Sizer goes.
struct Stopping {};

double thread_cpu_seconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

std::string describe_counts(const Counts& workers) {
  std::string text;
  for (const Role role : routing::kRoles) {
    if (workers[role] > 0)
      text += fmt::format("{}{} {}", text.empty() ? "" : ", ", workers[role], to_string(role));
  }
  return text;
}

}  // namespace

class Sizer::Thread {
 public:
  Thread(std::string model, const Settings& settings, std::function<routing::Survey()> survey)
      : model_(std::move(model)), survey_(std::move(survey)) {
    set_settings(settings);
    pool_.post([this] { tick(); });
  }
  ~Thread() { is_stopping_ = true; }

  void set_settings(const Settings& settings) {
    const std::scoped_lock lock(mutex_);
    settings_ = settings;
    is_on_ = settings.targets.any();
    if (!is_on_) advice_ = {};
  }

  void note(Served request) {
    const std::size_t tokens = request.prompt->tokens();
    if (is_on_) inbox_.add(std::move(request), tokens);
  }

  Advice advice() const {
    const std::scoped_lock lock(mutex_);
    return advice_;
  }

 private:
  void tick() {
    pool_.set_alarm(Clock::now() + kTakeInterval, [this] { tick(); });
    take_requests();
    if (!is_on_ || is_stopping_ || Clock::now() < next_review_) return;

    const TimePoint start = Clock::now();
    const double cpu_before = thread_cpu_seconds();
    try {
      log::on_exception("sizing", [this] { review(); });
    } catch (const Stopping&) {
      return;
    }
    const Duration rest = from_seconds(kRestPerWork * (thread_cpu_seconds() - cpu_before));
    // The first advice should not wait long for the first workers.
    const Duration interval =
        advice().basis == Basis::no_workers ? kTakeInterval : advisor_.interval();
    next_review_ = std::max(start + interval, Clock::now() + rest);
  }

  void take_requests() {
    inbox_.take_all([this](const Served& request) { advisor_.note(request); });
    if (const std::uint64_t dropped = inbox_.dropped(); std::exchange(dropped_, dropped) != dropped)
      advisor_.note_loss();
  }

  void review() {
    std::unique_lock lock(mutex_);
    const Settings settings = settings_;
    const Counts before = advice_.desired;
    lock.unlock();
    const routing::Survey survey = survey_();
    Advice advice = advisor_.review(settings, survey, Clock::now(), [this] {
      if (is_stopping_) throw Stopping();
      take_requests();
    });
    if (advice.desired != before && advice.basis != Basis::learning && advice.desired != Counts()) {
      log::info("model {}: desired workers: {}. {}", model_, describe_counts(advice.desired),
                advice.explanation);
    }
    lock.lock();
    if (is_on_) advice_ = std::move(advice);
  }

  std::string model_;
  std::function<routing::Survey()> survey_;
  Inbox<Served> inbox_;
  std::atomic<bool> is_on_ = false;
  std::atomic<bool> is_stopping_ = false;

  mutable std::mutex mutex_;
  Settings settings_;
  Advice advice_;

  // Only the thread uses these.
  Advisor advisor_{kWorkerStartup};
  TimePoint next_review_;
  std::uint64_t dropped_ = 0;

  net::ThreadPool pool_{"sizing", 1, kNiceness};  // last, so that its jobs end before the rest goes
};

Sizer::Sizer(std::string model, Settings settings, std::function<routing::Survey()> survey)
    : thread_(std::make_unique<Thread>(std::move(model), settings, std::move(survey))) {}

Sizer::~Sizer() = default;

void Sizer::set_settings(const Settings& settings) {
  thread_->set_settings(settings);
}

void Sizer::note(Served request) {
  thread_->note(std::move(request));
}

Advice Sizer::advice() const {
  return thread_->advice();
}

}  // namespace baton::sizing
