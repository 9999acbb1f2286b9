#include "check_command.h"

#include "baton/base/log.h"
#include "baton/check/check.h"

namespace baton::cli {

void run_check(CheckOptions& options) {
  log::set_style({.least = log::Level::error});
  // Its engine makes no difference to a model's files.
  if (options.is_offline && !options.source.engine)
    options.source.engine = engines::Adapter::names()[0];
  config::Config config = value_or_throw(options.source.load());
  const auto shared = options.is_offline ? std::nullopt : config.shared_limits;
  const auto stored = options.is_offline ? std::nullopt : config.store;
  const auto models =
      options.is_offline ? check::check_files(config) : check::check_fleets(std::move(config));
  for (const check::ModelCheck& model : models) fmt::print("{}", check::write_report(model));
  std::fflush(stdout);

  for (const check::ModelCheck& model : models) {
    if (!model.would_serve)
      throw Failure(
          {ErrorKind::unavailable, fmt::format("the model '{}' would not be served", model.name)});
    if (options.is_strict && !model.problems.empty())
      throw Failure(
          {ErrorKind::unavailable, fmt::format("the model '{}' has problems", model.name)});
  }
  const auto report = [&](const Result<>& tried, const std::string& subject) {
    if (tried) return;
    const std::string problem = fmt::format("{}: {}", subject, tried.error().message);
    if (options.is_strict) throw Failure({ErrorKind::unavailable, problem});
    fmt::print("Problem: {}\n", problem);
  };
  if (shared)
    report(limits::try_sharing(*shared),
           "limits cannot be shared through " + shared->server.address.to_string());
  if (stored)
    report(store::try_store(*stored), "responses cannot be stored at " + stored->describe());
  fmt::print("{}\n", options.is_offline ? "The config is valid." : "It would serve.");
}

}  // namespace baton::cli
