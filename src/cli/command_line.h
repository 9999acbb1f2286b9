#pragma once

#include <span>

#include <CLI/CLI.hpp>

#include "baton/base/version.h"

#include "process.h"

namespace baton::cli {

inline CLI::IsMember one_of(std::span<const std::string_view> names) {
  return CLI::IsMember(std::vector<std::string>(names.begin(), names.end()));
}

// Parsing runs the callback of the command that was chosen.
inline int parse_and_run(CLI::App& app, int argc, char** argv) {
  app.set_version_flag("--version", app.get_name() + " " + std::string(version()));
  try {
    app.parse(argc, argv);
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitBadInput;
  }
}

}  // namespace baton::cli
