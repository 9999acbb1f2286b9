#include "pod_source.h"

#include <condition_variable>
#include <random>

#include "baton/base/log.h"
#include "baton/base/low_memory.h"
#include "baton/base/scope_exit.h"
#include "baton/net/wakeup.h"

#include "api_client.h"
#include "pod_watch.h"
#include "pod_workers.h"

namespace baton::fleet::kubernetes {
namespace {

using namespace std::chrono_literals;

// A pool seldom changes, and reading it takes one permission where watching it takes two.
constexpr auto kPoolInterval = 5s;
constexpr auto kFirstAnswerTimeout = 3s;
// Between two watches, for a server that ends each at once.
constexpr auto kLeastPause = 50ms;

Refusal as_refusal(const Error& error) {
  return {.status = 200, .reason = "cannot read the API server's reply: " + error.message};
}

class PodSource final : public WorkerSource {
 public:
  PodSource(PodQuery query, std::function<void()> on_news)
      : query_(std::move(query)), on_news_(std::move(on_news)) {
    watch_.select(query_.selector);
    loop_.spawn(tasks_.hold(), repeat(&PodSource::ask_for_pods, pods_pause_));
    if (!query_.pool.empty())
      loop_.spawn(tasks_.hold(), repeat(&PodSource::ask_for_pool, pool_pause_));
  }

  // NOLINTNEXTLINE(bugprone-exception-escape): it throws only if memory has run out.
  ~PodSource() override {
    const WaitForMemory wait;
    loop_.call([this] {
      is_stopping_ = true;
      pods_client_.cancel();
      pool_client_.cancel();
      pods_pause_.notify();
      pool_pause_.notify();
    });
    tasks_.join();
    loop_.stop();
  }

  void update() override {
    std::unique_lock lock(mutex_);
    answered_.wait_for(lock, kFirstAnswerTimeout, [this] { return has_answer_; });
  }

  void list(const WorkerConfig& entry, std::vector<WorkerConfig>& workers) const override {
    const std::scoped_lock lock(mutex_);
    PodWorkers found = workers_of(entry, pods_, query_.pool.empty() ? entry.pods->ports : ports_);
    std::ranges::move(found.workers, std::back_inserter(workers));
    if (complaints_.size() > 2 * pods_.size()) complaints_.clear();
    for (const std::string& complaint : found.complaints) {
      if (complaints_.insert(complaint).second) log::warning("{}", complaint);
    }
  }

  std::string problem() const override {
    const std::scoped_lock lock(mutex_);
    std::string cause = pool_problem_.empty() ? pods_problem_ : pool_problem_;
    if (cause.empty() && !has_answer_) cause = "the API server has not answered yet";
    if (cause.empty() && pods_.empty()) cause = "no pod matches";
    return cause.empty() ? "" : fmt::format("{}: {}", query_.describe(), cause);
  }

 private:
  // Makes one request, and returns how long to wait before the next.
  using Step = net::Task<Duration> (PodSource::*)();

  // A wakeup's timer belongs to the loop, so each lives in its task.
  struct Pause {
    void notify() const {
      if (wakeup != nullptr) wakeup->notify();
    }
    net::Wakeup* wakeup = nullptr;
  };

  net::Task<> repeat(Step step, Pause& pause) {
    net::Wakeup wakeup;
    pause.wakeup = &wakeup;
    const ScopeExit forget([&] { pause.wakeup = nullptr; });
    while (!is_stopping_) {
      Duration time = 1s;
      try {
        time = co_await (this->*step)();
      } catch (const std::exception& exception) {
        log::exception("following pods", exception);
        watch_.take_refusal({});
      }
      if (!is_stopping_ && time > Duration::zero()) co_await wakeup.wait_for(time);
    }
  }

  net::Task<Duration> ask_for_pool() {
    const ScopeExit close([this] { pool_client_.close(); });
    const auto body = co_await pool_client_.fetch({ApiRequest::Kind::get_pool, query_.pool});
    if (!body) {
      report(pool_problem_, body.error().reason);
      co_return std::max<Duration>(pool_ ? kPoolInterval : 1s, body.error().retry_after);
    }
    JsonParser parser;
    const auto pool = catching([&] { return read_pool(value_or_throw(parser.parse(*body))); });
    report(pool_problem_, pool ? "" : as_refusal(pool.error()).reason);
    if (pool && pool_ != *pool) {
      pool_ = *pool;
      has_new_pool_ = true;
      pods_client_.cancel();
      pods_pause_.notify();
    }
    co_return kPoolInterval;
  }

  net::Task<Duration> ask_for_pods() {
    if (!query_.pool.empty() && !pool_) co_return kPoolInterval;
    if (std::exchange(has_new_pool_, false)) watch_.select(pool_->selector);
    const ScopeExit close([this] { pods_client_.close(); });
    const ApiRequest request = watch_.begin_request(Clock::now());
    const bool is_watch = request.kind == ApiRequest::Kind::watch_pods;
    const auto outcome = co_await (is_watch ? watch_pods(request) : list_pods(request));
    if (has_new_pool_) co_return Duration::zero();
    if (outcome) co_return is_watch ? kLeastPause : Duration::zero();

    // The server keeps only minutes of history, so a 410 is no fault.
    if (outcome.error().status != 410) report(pods_problem_, outcome.error().reason);
    // Several routers must not all come back at the same moment.
    const Duration longest = watch_.take_refusal(outcome.error());
    const double share = std::uniform_real_distribution(0.5, 1.0)(random_);
    co_return std::max(from_seconds(to_seconds(longest) * share), outcome.error().retry_after);
  }

  net::Task<ApiClient::Reply<void>> list_pods(ApiRequest request) {
    const auto body = co_await pods_client_.fetch(std::move(request));
    if (!body) co_return std::unexpected(body.error());
    const auto taken = catching([&] { watch_.take_page(*body, Clock::now()); });
    if (!taken) co_return std::unexpected(as_refusal(taken.error()));
    publish();
    co_return {};
  }

  net::Task<ApiClient::Reply<void>> watch_pods(ApiRequest request) {
    // The deadline is for a server that has gone without closing the connection.
    const auto sent = co_await pods_client_.send(request, kWatchTime + 10s);
    if (!sent) co_return sent;
    report(pods_problem_, "");
    while (true) {
      const auto bytes = co_await pods_client_.read_some();
      if (!bytes) co_return std::unexpected(bytes.error());
      if (bytes->empty()) co_return {};
      const auto error = catching([&] { return watch_.take_events(*bytes); });
      publish();
      if (!error) co_return std::unexpected(as_refusal(error.error()));
      if (*error)
        co_return std::unexpected(read_error_event(request, pods_client_.name_space(), **error));
    }
  }

  void publish() {
    if (has_new_pool_ || !watch_.take_news()) return;
    const WaitForMemory wait;
    if (watch_.pods().empty() && !was_empty_) log::warning("{}: no pod matches", query_.describe());
    was_empty_ = watch_.pods().empty();
    {
      const std::scoped_lock lock(mutex_);
      pods_ = watch_.pods();
      if (pool_) ports_ = pool_->ports;
    }
    on_news_();
  }

  // `cause` is empty if the request has worked.
  void report(std::string& problem, const std::string& cause) {
    if (is_stopping_) return;
    const std::scoped_lock lock(mutex_);
    // A pool alone tells nothing of its pods.
    if (!cause.empty() || &problem == &pods_problem_) has_answer_ = true;
    answered_.notify_all();
    if (std::exchange(problem, cause) == cause) return;
    if (cause.empty()) return log::info("{}: the API server answers again", query_.describe());
    log::warning("cannot follow {}{}: {}", query_.describe(),
                 pods_.empty() ? "" : ", so the last known pods keep serving", cause);
  }

  const PodQuery query_;
  const std::function<void()> on_news_;

  // These are used only on the loop.
  PodWatch watch_;
  std::optional<Pool> pool_;
  ApiClient pods_client_{query_.name_space};
  ApiClient pool_client_{query_.name_space};
  Pause pods_pause_;
  Pause pool_pause_;
  std::minstd_rand random_{std::random_device()()};
  bool has_new_pool_ = false;
  bool was_empty_ = false;
  bool is_stopping_ = false;

  mutable std::mutex mutex_;  // for the next group
  std::condition_variable answered_;
  Pods pods_;
  std::vector<std::uint16_t> ports_;  // of the pool
  std::string pods_problem_;
  std::string pool_problem_;
  mutable std::set<std::string> complaints_;  // that have been logged
  bool has_answer_ = false;

  net::TaskGroup tasks_;
  net::EventLoop loop_{"pods"};
};

}  // namespace

std::shared_ptr<WorkerSource> make_pod_source(const PodQuery& query,
                                              std::function<void()> on_news) {
  return std::make_shared<PodSource>(query, std::move(on_news));
}

}  // namespace baton::fleet::kubernetes
