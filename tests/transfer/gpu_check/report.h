#pragma once

#include <string>
#include <vector>

#include "support/child.h"

namespace baton::kv::test {

// What a stage tells of its run. It prints each figure, and passes it on to the first process.
class Report {
 public:
  Report(const Channel& parent, bool small) : parent_(parent), small_(small) {}

  // The stage is to move a few megabytes, which show that it works and nothing about speed.
  bool is_small() const { return small_; }
  bool met_its_bars() const { return met_; }

  void text(const std::string& name, const std::string& value) const;
  void figure(const std::string& name, double value, const char* unit) const;
  void at_least(const std::string& name, double ratio, double bar);
  void below(const std::string& name, double ratio, double bar);

 private:
  void judge(const std::string& name, double ratio, double bar, bool met);

  const Channel& parent_;
  bool small_;
  bool met_ = true;
};

// The reports of all stages, as one JSON object.
class Record {
 public:
  // Takes what a Report passes on, until its process has ended.
  void read_stage(const char* name, const Channel& stage);
  void end_stage(const char* verdict, double seconds);
  // Throws a TransferError if the file cannot be written.
  void write(const std::string& path, const char* verdict) const;

 private:
  struct Stage {
    std::string name;
    std::vector<std::string> entries;  // each in JSON
    std::string verdict;
    double seconds = 0;
  };

  std::vector<Stage> stages_;
};

}  // namespace baton::kv::test
