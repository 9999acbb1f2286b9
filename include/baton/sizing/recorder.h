#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "baton/base/error.h"
#include "baton/replay/served.h"

namespace baton::sizing {

struct RecordSettings {
  static constexpr std::uint64_t kLeastBytes = 64 << 10;

  std::filesystem::path folder;
  std::uint64_t max_bytes = 1 << 30;  // of all recordings in it, those of earlier runs included

  bool operator==(const RecordSettings&) const = default;
};

// Writes requests to files that `baton replay` reads, on a thread of its own. Every method may be
// called from any thread.
class Recorder {
 public:
  // Makes the folder if it is missing. An error names it, and says why it cannot be used.
  static Result<std::unique_ptr<Recorder>> open(const RecordSettings& settings);
  // Writes what is still waiting.
  ~Recorder();

  // Takes constant time and never waits. If the thread is far behind, the request is dropped.
  void note(std::string model, replay::Served request);

  // Of requests.
  struct Totals {
    std::uint64_t written = 0;
    std::uint64_t dropped = 0;  // since the thread was behind
    std::uint64_t failed = 0;   // since the disk took no more, or one was too large for the folder
  };
  Totals totals() const;

 private:
  class Thread;
  explicit Recorder(std::unique_ptr<Thread> thread);
  std::unique_ptr<Thread> thread_;
};

}  // namespace baton::sizing
