#include "report.h"

#include <cstdio>
#include <fstream>

#include <nlohmann/json.hpp>

#include "baton/transfer/error.h"

namespace baton::kv::test {

using Json = nlohmann::ordered_json;

void Report::text(const std::string& name, const std::string& value) const {
  std::printf("  %s: %s\n", name.c_str(), value.c_str());
  parent_.send(Json{{"name", name}, {"value", value}}.dump());
}

void Report::figure(const std::string& name, double value, const char* unit) const {
  std::printf("  %-56s %8.2f %s\n", name.c_str(), value, unit);
  parent_.send(Json{{"name", name}, {"value", value}, {"unit", unit}}.dump());
}

void Report::at_least(const std::string& name, double ratio, double bar) {
  judge(name, ratio, bar, ratio >= bar);
}

void Report::below(const std::string& name, double ratio, double bar) {
  judge(name, ratio, bar, ratio < bar);
}

void Report::judge(const std::string& name, double ratio, double bar, bool met) {
  const char* verdict = small_ ? "not judged" : met ? "met" : "MISSED";
  met_ &= small_ || met;
  std::printf("  %-56s %9.3f   bar %.2f   %s\n", name.c_str(), ratio, bar, verdict);
  parent_.send(Json{{"name", name}, {"value", ratio}, {"bar", bar}, {"verdict", verdict}}.dump());
}

void Record::read_stage(const char* name, const Channel& stage) {
  stages_.push_back({name});
  try {
    while (true) stages_.back().entries.push_back(stage.receive());
  } catch (const TransferError&) {
    return;  // It has ended, and its exit status says how.
  }
}

void Record::end_stage(const char* verdict, double seconds) {
  stages_.back().verdict = verdict;
  stages_.back().seconds = seconds;
}

void Record::write(const std::string& path, const char* verdict) const {
  Json all{{"verdict", verdict}};
  for (const Stage& stage : stages_) {
    Json figures = Json::array();
    for (const std::string& entry : stage.entries) figures.push_back(Json::parse(entry));
    all["stages"][stage.name] = {
        {"verdict", stage.verdict}, {"seconds", stage.seconds}, {"figures", figures}};
  }
  if (!(std::ofstream(path) << all.dump(2) << '\n' << std::flush)) {
    throw TransferError("cannot write " + path);
  }
}

}  // namespace baton::kv::test
