#include "serve_command.h"

#include <csignal>

#include <malloc.h>

#include "baton/base/log.h"
#include "baton/base/watched_files.h"
#include "baton/server/systemd.h"

#include "process.h"

namespace baton::cli {
namespace {

constexpr auto kTrimInterval = std::chrono::seconds(10);
constexpr auto kWatchInterval = std::chrono::seconds(1);
constexpr auto kFirstRetryPause = std::chrono::seconds(5);
constexpr auto kLongestRetryPause = std::chrono::minutes(1);

bool is_stop(const Signal& signal) {
  return signal.number == SIGINT || signal.number == SIGTERM;
}

// False if a further signal says to stop at once.
bool pause_in_drain(Duration time) {
  const TimePoint end = Clock::now() + time;
  for (TimePoint now = Clock::now(); now < end; now = Clock::now()) {
    const Signal signal = next_signal(end - now);
    if (is_stop(signal)) return false;
    signal.answer(/*has_succeeded=*/false);
  }
  return true;
}

Result<config::Config> load_watching(ServeOptions& options, WatchedFiles& files) {
  const WatchedFiles::Recording recording(files);
  Result<config::Config> config = options.source.load();
  if (config && options.logs_requests) config->log_requests = true;
  return config;
}

// If it fails, the file at fault is among those that are watched.
Result<config::Config> load_again(ServeOptions& options, WatchedFiles& files) {
  try {
    return load_watching(options, files);
  } catch (const std::exception& exception) {
    return std::unexpected(error_of(exception));
  }
}

// Reloads the config. Under --watch it tries a failed reload again, since the cause may pass while
// no watched file changes, as when a download fails.
class Reloader {
 public:
  Reloader(ServeOptions& options, WatchedFiles& files, server::Server& server,
           server::SystemdReporter& systemd)
      : options_(options), files_(files), server_(server), systemd_(systemd) {}

  bool reload() {
    failure_.clear();
    pause_ = kFirstRetryPause;
    return attempt();
  }

  void watch() {
    if (files_.has_settled_change()) {
      reload();
    } else if (!failure_.empty() && Clock::now() >= retry_at_) {
      pause_ = std::min<Duration>(2 * pause_, kLongestRetryPause);
      attempt();
    }
  }

 private:
  bool attempt() {
    systemd_.report_reloading();
    const Result<> reloaded = server_.reload(load_again(options_, files_));
    systemd_.report_reloaded(reloaded);
    retry_at_ = Clock::now() + pause_;
    const std::string earlier = std::exchange(failure_, reloaded ? "" : reloaded.error().message);
    if (reloaded) log::info("reloaded the config");
    if (!reloaded && failure_ != earlier)
      log::error("the reload failed, and nothing has changed: {}", failure_);
    return reloaded.has_value();
  }

  ServeOptions& options_;
  WatchedFiles& files_;
  server::Server& server_;
  server::SystemdReporter& systemd_;
  std::string failure_;
  Duration pause_ = kFirstRetryPause;
  TimePoint retry_at_;
};

}  // namespace

void run_serve(ServeOptions& options) {
  exit_on_stop_signals();
  // The log's reader may go away.
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  // A file that reaches the process's limit on sizes then fails as on a full disk.
  std::ignore = std::signal(SIGXFSZ, SIG_IGN);
  log::set_style({.is_json = options.logs_json});
  const server::InheritedSockets sockets = server::take_activated_sockets();
  WatchedFiles files;
  server::Server server(value_or_throw(load_watching(options, files)), sockets);
  catch_signals();
  server::SystemdReporter systemd(server);
  log::info("listening on {}, admin on {}", server.url(), server.admin_url());

  Reloader reloader(options, files, server, systemd);
  Signal signal;
  for (TimePoint trimmed = Clock::now(); !is_stop(signal);) {
    signal = next_signal(options.watches ? kWatchInterval : kTrimInterval);
    // Small records that last pin the pages between freed prompts, and glibc would keep those.
    if (signal.number == 0 && Clock::now() - trimmed >= kTrimInterval) {
      malloc_trim(0);
      trimmed = Clock::now();
    }
    if (signal.number != SIGHUP && (signal.number != 0 || !options.watches)) continue;
    bool has_reloaded = false;
    log::on_exception("the reload", [&] {
      if (signal.number == SIGHUP) {
        has_reloaded = reloader.reload();
      } else {
        reloader.watch();
      }
    });
    signal.answer(has_reloaded);
  }

  systemd.report_stopping();
  if (signal.number == SIGINT) return;
  log::info("draining");
  // Only a signal ends a pause, so the end of the drain sends one.
  server.drain(pause_in_drain, [] { kill(getpid(), SIGINT); });
}

void run_reload(pid_t process) {
  if (!ask_to_reload(process))
    throw Failure({ErrorKind::unavailable, "it keeps its old config, and its log gives the cause"});
}

}  // namespace baton::cli
