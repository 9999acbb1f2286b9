#pragma once

#include "baton/config/config.h"

// `baton check`: whether a config would serve, and what to change.
namespace baton::check {

struct WorkerCheck {
  fleet::WorkerStatus status;
  // One word each. A dash means that it does not apply, or could not be tried.
  std::string events = "-";
  std::string prefix_cache = "-";
  std::string ids = "-";
  std::string salt = "-";
};

// A sample request through one pair, or through one `both` worker.
struct PathCheck {
  std::string workers;
  bool has_served = false;
  std::string outcome;
};

// Whether the fleet can take one of the ways beside the plain hand-off.
struct WayCheck {
  routing::Way way;
  bool is_open = false;
  std::vector<std::string> advice;  // what would open it, or open it on more workers
};

struct ModelCheck {
  std::string name;
  std::string files;  // what was made of them
  std::vector<WorkerCheck> workers;
  std::vector<PathCheck> paths;
  std::vector<WayCheck> ways;
  std::vector<std::string> problems;  // each says what to change
  bool would_serve = true;
};

// These throw a Failure if a model's files cannot be used. The first contacts nothing, and the
// second sends each worker a few short requests.
std::vector<ModelCheck> check_files(const config::Config& config);
std::vector<ModelCheck> check_fleets(config::Config config);

std::string write_report(const ModelCheck& model);

}  // namespace baton::check
