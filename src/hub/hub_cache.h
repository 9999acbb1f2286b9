#pragma once

#include <filesystem>
#include <optional>
#include <string>

// The cache of the Hub's own library, which the engines fill. We only read it.
namespace baton::hub {

// The variable's value, unless it is unset or empty.
std::string environment(const char* name, std::string_view fallback = "");

// Whether the environment forbids contacting the Hub.
bool is_offline();

// Empty if the environment names no place for it, as under a service that has no home folder.
std::filesystem::path hub_cache_dir();

// The files of one commit, of which some or all are there.
struct CachedCommit {
  static std::optional<CachedCommit> find(const std::string& id, const std::string& revision);

  std::filesystem::path dir() const { return repository / "snapshots" / commit; }
  // Whether it is there and we may read it.
  bool has(std::string_view name) const;
  // Whether the library has asked for it, and found that the commit has no such file.
  bool lacks(std::string_view name) const;

  std::filesystem::path repository;
  std::string commit;
};

}  // namespace baton::hub
