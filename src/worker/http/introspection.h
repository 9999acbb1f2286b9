#pragma once

#include <span>

#include "scheduler.h"

// The bodies of the routes that describe a worker, with SGLang's key names.
namespace baton::worker {

struct Ports {
  std::vector<std::uint16_t> fetch;  // by rank
  std::optional<std::uint16_t> bootstrap;
  std::optional<std::uint16_t> events;
};

std::string write_server_info(const Options& options, const Settings& settings, const Ports& ports,
                              bool takes_handoffs);
std::string write_model_info(const Options& options, const ModelText& text);
// For a request to /tokenize. Throws a Failure.
std::string write_tokens(const ModelText& text, std::string_view request);
std::string write_loads(const Settings& settings, std::span<const RankStats> ranks);

}  // namespace baton::worker
