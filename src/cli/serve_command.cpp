#include "serve_command.h"

#include <csignal>

#include "baton/base/log.h"
#include "baton/server/check.h"
#include "baton/server/systemd.h"

#include "process.h"

namespace baton::cli {
namespace {

// False if a further signal says to stop at once.
bool pause_in_drain(Duration time) {
  const TimePoint end = Clock::now() + time;
  for (TimePoint now = Clock::now(); now < end; now = Clock::now()) {
    if (next_signal(end - now).value_or(SIGHUP) != SIGHUP) return false;
  }
  return true;
}

}  // namespace

void run_serve(ServeOptions& options) {
  exit_on_stop_signals();
  log::set_style({.is_json = options.logs_json});
  const server::InheritedSockets sockets = server::take_activated_sockets();
  server::Server server(value_or_throw(options.source.load()), sockets);
  catch_signals();
  server::SystemdReporter systemd(server);
  log::info("listening on {}, admin on {}", server.url(), server.admin_url());

  std::optional<int> signal;
  while (signal != SIGINT && signal != SIGTERM) {
    signal = next_signal(std::chrono::hours(1));
    if (signal != SIGHUP) continue;
    systemd.report_reloading();
    const Result<> reloaded = server.reload(options.source.load());
    systemd.report_reloaded(reloaded);
    if (reloaded) {
      log::info("reloaded the config");
    } else {
      log::error("the reload failed, and nothing has changed: {}", reloaded.error().message);
    }
  }

  systemd.report_stopping();
  if (signal == SIGINT) return;
  log::info("draining");
  server.drain(pause_in_drain);
}

void run_check(CheckOptions& options) {
  log::set_style({.least = log::Level::error});
  // Its engine makes no difference to a model's files.
  if (options.is_offline && !options.source.engine) options.source.engine = "sglang";
  server::Config config = value_or_throw(options.source.load());
  const auto models =
      options.is_offline ? server::check_files(config) : server::check_fleets(std::move(config));
  for (const server::ModelCheck& model : models) fmt::print("{}", server::write_report(model));
  std::fflush(stdout);

  for (const server::ModelCheck& model : models) {
    if (!model.would_serve)
      throw Failure(
          {ErrorKind::unavailable, fmt::format("the model '{}' would not be served", model.name)});
    if (options.is_strict && !model.problems.empty())
      throw Failure(
          {ErrorKind::unavailable, fmt::format("the model '{}' has problems", model.name)});
  }
  fmt::print("{}\n", options.is_offline ? "The config is valid." : "It would serve.");
}

}  // namespace baton::cli
