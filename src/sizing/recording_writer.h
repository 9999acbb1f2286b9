#pragma once

#include <cstdio>

#include <boost/unordered/unordered_flat_set.hpp>

#include "baton/sizing/recorder.h"

#include "keyed_hash.h"

namespace baton::sizing {

// A folder of recordings. Each file can be read alone, and the oldest are deleted to make room.
class RecordingWriter {
 public:
  // Throws a Failure if it cannot write to the folder.
  explicit RecordingWriter(RecordSettings settings);

  // After an error, the next call begins a new file, since this one may end in half a line.
  Result<> write(std::string_view model, const replay::Served& request, double unix_seconds);
  // Whether its line is sure to be small enough for the folder.
  bool fits(std::string_view model, const replay::Served& request) const;

 private:
  std::string line_for(std::string_view model, const replay::Served& request, double unix_seconds);
  void begin_file(std::uint64_t room, double unix_seconds);
  void make_room(std::uint64_t bytes) const;
  void append(std::string_view text);
  void end_file();

  RecordSettings settings_;
  std::uint64_t max_file_bytes_;
  KeyedHash keyed_hash_;
  std::string run_;
  std::size_t files_ = 0;
  double last_file_time_ = 0;

  // Of the file that is open.
  std::filesystem::path path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
  std::uint64_t bytes_ = 0;
  std::size_t requests_ = 0;
  boost::unordered_flat_set<routing::BlockHash> blocks_;
};

}  // namespace baton::sizing
