#include "config_source.h"

#include <map>
#include <thread>

#include <fmt/ranges.h>

#include "baton/base/json_writer.h"
#include "baton/base/log.h"
#include "baton/fleet/detect.h"
#include "baton/net/blocking.h"

namespace baton::cli {
namespace {

using EnginesByUrl = std::map<std::string, std::string>;

void write_pod_entries(JsonWriter& json, const ConfigSource& flags, std::string_view engine) {
  for (const auto& [role, terms] : {std::pair("prefill", flags.prefill_selector),
                                    {"decode", flags.decode_selector},
                                    {"both", flags.selector}}) {
    if (terms.empty()) continue;
    json.begin_object().field("engine", engine).field("role", role);
    json.key("kubernetes")
        .begin_object()
        .field_if_set("namespace", flags.pod_namespace)
        .field("selector", fmt::format("{}", fmt::join(terms, ",")))
        .field("port", flags.pod_port.value_or("80"))
        .end_object()
        .end_object();
  }
}

// As a config file, so that flags are read and refused by the same code.
std::string write_config(const ConfigSource& flags, const EnginesByUrl& engines,
                         std::string_view pods_engine) {
  std::string text;
  JsonWriter json(text);
  json.begin_object()
      .field_if_set("listen", flags.listen)
      .field_if_set("admin_listen", flags.admin_listen);
  json.key("models").begin_array().begin_object();
  json.field("name", flags.name.value_or(*flags.model)).field("path", *flags.model);
  json.key("routing").begin_object().field_if_set("policy", flags.policy).end_object();
  json.key("workers").begin_array();
  for (const auto& [role, urls] :
       {std::pair("prefill", flags.prefill), {"decode", flags.decode}, {"both", flags.both}}) {
    for (const std::string& url : urls)
      json.begin_object()
          .field("url", url)
          .field("engine", engines.at(url))
          .field("role", role)
          .end_object();
  }
  write_pod_entries(json, flags, pods_engine);
  json.end_array().end_object().end_array().end_object();
  return text;
}

// `workers` are in the order of `urls`. One that is down is taken to be like one that is up.
EnginesByUrl detect_engines(const std::vector<std::string>& urls,
                            const std::vector<fleet::WorkerConfig>& workers, bool waits) {
  net::EventLoop loop("detect");
  EnginesByUrl engines;
  for (int round = 0; engines.empty(); ++round) {
    std::string problem;
    for (std::size_t i = 0; i < urls.size(); ++i) {
      const auto engine =
          net::run_on(loop, fleet::detect_engine(workers[i].address, workers[i].tls));
      if (engine) {
        engines[urls[i]] = (*engine)->traits.name;
        continue;
      }
      problem = fmt::format("cannot tell the engine of {}: {}", urls[i], engine.error().message);
      if (engine.error().kind == ErrorKind::invalid) throw_invalid("{}", problem);
    }
    if (!engines.empty()) break;
    if (!waits) throw Failure({ErrorKind::unreachable, problem});
    if (round == 0) log::warning("{}; waiting until a worker answers", problem);
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
  }
  const std::string usual = engines.begin()->second;
  for (const std::string& url : urls) engines.emplace(url, usual);
  return engines;
}

// That of the first pod to answer.
std::string detect_engine_of_pods(std::vector<fleet::WorkerConfig> entries, bool waits) {
  std::erase_if(entries, [](const fleet::WorkerConfig& entry) { return !entry.pods; });
  const fleet::WorkerLister list_workers = fleet::make_worker_lister(entries);
  net::EventLoop loop("detect");
  for (int round = 0;; ++round) {
    const auto workers = list_workers();
    std::string problem = workers ? "" : workers.error().message;
    for (const auto& worker : workers.value_or(std::vector<fleet::WorkerConfig>())) {
      const auto engine = net::run_on(loop, fleet::detect_engine(worker.address, worker.tls));
      if (engine) return std::string((*engine)->traits.name);
      problem = fmt::format("pod {}: {}", worker.pod.name, engine.error().message);
    }
    problem.insert(0, "cannot tell the pods' engine: ");
    if (!waits) throw Failure({ErrorKind::unreachable, problem});
    if (round == 0) log::warning("{}; waiting until a pod answers, or give --engine", problem);
    std::this_thread::sleep_for(std::chrono::milliseconds(250));
  }
}

}  // namespace

Result<config::Config> ConfigSource::load() {
  if (file) return config::Config::load(*file);
  std::vector<std::string> urls = prefill;
  urls.insert(urls.end(), decode.begin(), decode.end());
  urls.insert(urls.end(), both.begin(), both.end());
  const bool has_pods = !selector.empty() || !prefill_selector.empty() || !decode_selector.empty();
  if (!has_pods && (wants_pods || pod_namespace || pod_port))
    return fail(ErrorKind::invalid,
                "service discovery needs --prefill-selector and --decode-selector, or --selector");
  if (!model || (urls.empty() && !has_pods))
    return fail(ErrorKind::invalid,
                "give --config FILE, or --model with --prefill and --decode, or with --worker, or "
                "with selectors for pods");

  for (const std::string& url : prefill) {
    if (url.find_first_not_of("0123456789") == std::string::npos)
      return fail(ErrorKind::invalid,
                  "--prefill takes only URLs; the bootstrap port is read from the worker");
  }

  const std::string label = "the command line";
  return catching([&] {
    if (text_of_flags.empty()) {
      EnginesByUrl engines;
      std::string pods_engine = engine.value_or(std::string(engines::Adapter::names()[0]));
      for (const std::string& url : urls) engines[url] = pods_engine;
      const auto draft =
          value_or_throw(config::Config::parse(write_config(*this, engines, pods_engine), label));
      const auto& entries = draft.models[0].fleet.workers;
      if (!engine && !urls.empty()) engines = detect_engines(urls, entries, waits_for_workers);
      if (!engine && has_pods) pods_engine = detect_engine_of_pods(entries, waits_for_workers);
      text_of_flags = write_config(*this, engines, pods_engine);
    }
    return value_or_throw(config::Config::parse(text_of_flags, label));
  });
}

}  // namespace baton::cli
