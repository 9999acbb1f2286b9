#include "baton/check/check.h"

#include <fmt/ranges.h>

#include "baton/base/scope_exit.h"
#include "baton/net/blocking.h"

#include "sample_sender.h"
#include "ways.h"

namespace baton::check {
namespace {

using namespace std::chrono_literals;
using models::ServedModel;

std::string describe_files(const chat::Model& text, generation::Task task) {
  if (task != generation::Task::generate)
    return fmt::format("{} tokens in its vocabulary, task {}", text.vocab_size(), to_string(task));
  const std::string formats =
      fmt::format("reasoning_format {}, tool_format {}", text.reasoning_format().value_or("none"),
                  text.tool_format().value_or("none"));
  return fmt::format("{} tokens in its vocabulary, {}", text.vocab_size(),
                     text.takes_chats() ? formats : text.describe_passthrough());
}

// Those that can be made to publish an event, and have not.
std::vector<std::size_t> silent_ranks(const fleet::WorkerStatus& status) {
  const engines::WorkerFacts& facts = status.worker->facts;
  if (!facts.pinnable && !status.ranks_with_events.empty()) return {};
  std::vector<std::size_t> silent;
  for (std::size_t rank = 0; rank < (facts.pinnable ? facts.ranks : 1); ++rank) {
    if (!status.ranks_with_events.contains(rank)) silent.push_back(rank);
  }
  return silent;
}

// Removals show that a rank's events arrive, but not the size of its blocks.
std::vector<std::size_t> ranks_to_try(const fleet::WorkerStatus& status) {
  std::vector<std::size_t> ranks = silent_ranks(status);
  if (ranks.empty() && !status.has_announced_blocks && !status.has_announced_odd_blocks)
    ranks.push_back(0);
  return ranks;
}

// Checks one model's workers.
class FleetCheck {
 public:
  FleetCheck(models::Catalog& models, ServedModel& model, const config::Timeouts& timeouts)
      : model_(model), samples_(models, model, timeouts) {}

  net::Task<ModelCheck> run() {
    report_ = {.name = model_.settings.name,
               .files = describe_files(model_.text, model_.settings.task)};
    for (fleet::WorkerStatus& status : co_await model_.fleet.status())
      report_.workers.push_back({std::move(status)});
    for (WorkerCheck& worker : report_.workers) co_await check_worker(worker);
    if (generates()) report_.ways = check_ways(model_.settings.fleet.routing, report_.workers);
    report_.would_serve = std::ranges::any_of(report_.paths, &PathCheck::has_served);
    if (report_.paths.empty())
      report_.problems.emplace_back(
          "the model needs a prefill and a decode worker that are up, or a `both` worker");
    co_return std::move(report_);
  }

 private:
  bool generates() const { return model_.settings.task == generation::Task::generate; }

  void note(const WorkerCheck& worker, std::string_view problem) {
    report_.problems.push_back(fmt::format("{}: {}", worker.status.config.url(), problem));
  }

  net::Task<> check_worker(WorkerCheck& check) {
    if (!check.status.is_up()) {
      note(check,
           fmt::format("it is down ({}); check its url, engine and role, and that it has started",
                       check.status.down_because));
      co_return;
    }
    const fleet::Worker& worker = *check.status.worker;
    for (const std::string& warning : worker.facts.warnings) note(check, warning);
    co_await check_ids(check);
    if (!generates()) co_return co_await check_batch(check);
    if (worker.config.role == Role::decode || worker.facts.takes_handoffs) {
      if (const auto problem = co_await samples_.try_decode(worker)) note(check, *problem);
    }
    if (worker.config.role == Role::decode) co_return;

    std::optional<SampleSender::Path> sound;
    if (worker.config.role == Role::both && co_await check_path({worker})) sound.emplace(worker);
    const auto takes_handoffs = [](const WorkerCheck& other) {
      return other.status.config.role == Role::decode ||
             (other.status.is_up() && other.status.worker->facts.takes_handoffs &&
              other.status.config.role == Role::both);
    };
    for (const WorkerCheck& other : report_.workers) {
      const bool is_partner =
          worker.config.role == Role::prefill && takes_handoffs(other) && other.status.is_up();
      const SampleSender::Path pair{worker, other.status.worker.get()};
      if (is_partner && co_await check_path(pair)) sound.emplace(pair);
    }
    if (sound) co_await check_cache(check, *sound);
    if (worker.config.role == Role::prefill &&
        std::ranges::none_of(report_.workers, takes_handoffs))
      note(check, "no worker can take a hand-off from it; add a decode worker");
  }

  net::Task<> check_ids(WorkerCheck& check) {
    const auto difference = co_await samples_.compare_ids(*check.status.worker);
    if (!difference) co_return;
    check.ids = *difference == SIZE_MAX ? "equal" : "DIFFER";
    if (*difference == SIZE_MAX) co_return;
    const bool is_chat = check.status.config.engine->traits.tokenizes_chats && model_.takes_chats();
    note(check, fmt::format("its ids for a {} differ from ours at token {}; give `path` and "
                            "`chat_template` the files that it was started with",
                            is_chat ? "chat" : "text", *difference));
  }

  net::Task<> check_batch(const WorkerCheck& worker) {
    const Result<> outcome = co_await samples_.send_batch(*worker.status.worker);
    PathCheck& check = report_.paths.emplace_back(worker.status.config.url());
    check.has_served = outcome.has_value();
    check.outcome = outcome ? "served" : "FAILED";
    if (!outcome) {
      note(worker, fmt::format("{}; check that it was started for the task {}",
                               outcome.error().message, to_string(model_.settings.task)));
    }
  }

  net::Task<bool> check_path(SampleSender::Path path) {
    PathCheck& check = report_.paths.emplace_back(path.first.config.url());
    if (path.decode != nullptr) {
      check.workers += " > " + path.decode->config.url();
      if (const auto property =
              routing::mismatch(path.first.facts.layout, path.decode->facts.layout)) {
        check.outcome = "never paired";
        report_.problems.push_back(fmt::format("{}: they differ in {}; start both with the same",
                                               check.workers, *property));
        co_return false;
      }
    }
    const auto outcome = co_await samples_.send(path, samples_.make_text(path));
    check.has_served = outcome.has_value();
    check.outcome = path.decode != nullptr ? "handed over" : "served";
    if (!outcome) {
      check.outcome = "FAILED";
      report_.problems.push_back(
          fmt::format("{}: {}; see the workers' logs{}", check.workers, outcome.error().message,
                      path.decode != nullptr
                          ? ", and check that decode can reach prefill by the host in its url"
                          : ""));
    } else if (outcome->handed_nothing_over) {
      check.outcome = "RECOMPUTED";
      report_.problems.push_back(fmt::format(
          "{}: prefill hands over no cache; start both with --kv-transfer-config", check.workers));
    }
    co_return check.has_served;
  }

  net::Task<> check_cache(WorkerCheck& check, SampleSender::Path path) {
    if (!path.first.facts.has_prefix_cache) {
      check.prefix_cache = "OFF";
      note(check,
           "it keeps no prefix cache, so every turn is computed from the start; turn that on");
      co_return;
    }
    if (!path.first.config.events_are_polled()) co_await check_events(check, path);
    const std::string text = samples_.make_text(path);
    co_await samples_.send(path, text);
    const auto again = co_await samples_.send(path, text);
    if (!again) {
      check.prefix_cache = "unknown";
      note(check, fmt::format("a repeated prompt failed: {}", again.error().message));
    } else if (!again->cached_tokens) {
      check.prefix_cache = "unknown";
      note(check, fmt::format("it does not report its cache hits; {}",
                              path.first.config.engine->traits.hit_report_advice));
    } else if (*again->cached_tokens > 0) {
      check.prefix_cache = "on";
      co_await check_salt(check, path, text);
    } else if (path.first.facts.pinnable || path.first.facts.ranks == 1) {
      check.prefix_cache = "MISSES";
      note(check, "a repeated prompt had no cache hit; turn its prefix cache on");
    }
  }

  net::Task<> refresh(WorkerCheck& check) {
    for (fleet::WorkerStatus& status : co_await model_.fleet.status()) {
      if (status.config.address != check.status.config.address) continue;
      check.status.ranks_with_events = std::move(status.ranks_with_events);
      check.status.has_announced_blocks = status.has_announced_blocks;
      check.status.has_announced_odd_blocks = status.has_announced_odd_blocks;
    }
  }

  net::Task<> check_events(WorkerCheck& check, SampleSender::Path path) {
    net::Wakeup timer;
    // What is published before our subscription has arrived is lost, so it gets more than one try.
    for (int tries = 0; check.status.cache_is_followed && tries < 3; ++tries) {
      for (const std::size_t rank : ranks_to_try(check.status))
        co_await samples_.send({path.first, path.decode, rank}, samples_.make_text(path));
      for (int waits = 0; waits < 20 && !ranks_to_try(check.status).empty(); ++waits) {
        co_await timer.wait_for(50ms);
        co_await refresh(check);
      }
    }
    judge_events(check);
  }

  void judge_events(WorkerCheck& check) {
    const fleet::WorkerStatus& status = check.status;
    if (status.ranks_with_events.empty()) {
      check.events = status.cache_is_followed ? "SILENT" : "OFF";
      note(check,
           "no KV events arrive, so its cache is only modelled; start it with "
           "--kv-events-config, and open those ports to baton");
    } else if (const auto silent = silent_ranks(status); !silent.empty()) {
      check.events = "PARTIAL";
      note(check, fmt::format("no KV events arrive from rank {}; open each rank's port to baton, "
                              "and set rank_hosts if the ranks are on several machines",
                              fmt::join(silent, ", ")));
    } else if (status.has_announced_odd_blocks && !status.has_announced_blocks) {
      check.events = "MISFIT";
      const bool is_settable =
          std::ranges::count(status.config.engine->traits.config_keys, "block_size") > 0;
      note(check, fmt::format("its events have another block size than it reports; {}",
                              is_settable ? "set block_size" : "a newer release may report it"));
    } else {
      check.events = "flowing";
    }
  }

  // `text` is in its cache, under no salt.
  net::Task<> check_salt(WorkerCheck& check, SampleSender::Path path, std::string text) {
    for (int salts = 0; salts < 2; ++salts) {
      const auto outcome = co_await samples_.send(path, text, random_id());
      if (!outcome) {
        const bool is_refused = !outcome.error().param.empty();
        check.salt = is_refused ? "refused" : "unknown";
        const char* what = is_refused ? "it gets no salted request" : "a salted request failed";
        co_return note(check, fmt::format("{}: {}", what, outcome.error().message));
      }
      if (outcome->cached_tokens > 0U) {
        check.salt = "IGNORED";
        co_return note(check, "it shares its cache across salts; upgrade it before tenants use it");
      }
    }
    check.salt = "honoured";
  }

  ServedModel& model_;
  SampleSender samples_;
  ModelCheck report_;
};

}  // namespace

std::vector<ModelCheck> check_files(const config::Config& config) {
  std::vector<ModelCheck> reports;
  reports.reserve(config.models.size());
  for (const config::ModelEntry& entry : config.models) {
    const auto files = catching([&]() -> std::string {
      if (const auto& source = entry.client_tokenizer; source && hub::is_at_hand(*source))
        value_or_throw(
            tokenizer::Tokenizer::load(value_or_throw(hub::locate(*source, hub::Files::text))));
      if (!hub::is_at_hand(entry.source))
        return "its files are not downloaded yet, so they were not read";
      return describe_files(
          {value_or_throw(hub::locate(entry.source, hub::Files::text)), entry.prompts}, entry.task);
    });
    if (!files) throw_invalid("model '{}': {}", entry.name, files.error().message);
    reports.push_back({entry.name, *files});
  }
  return reports;
}

std::vector<ModelCheck> check_fleets(config::Config config) {
  // An operator is waiting.
  config::Timeouts& timeouts = config.timeouts;
  timeouts.first_token = timeouts.between_tokens = timeouts.queue =
      std::min<Duration>(timeouts.first_token, 60s);
  // The service may be running.
  for (config::ModelEntry& model : config.models) model.has_other_routers = true;
  config.retries.attempts = 0;
  // It outlives the pools and the routing threads, which post to it.
  net::EventLoop loop("check");
  dispatch::Resources resources(/*slot_count=*/1, /*threads=*/1);
  net::ThreadPool cleanup("cleanup", 1);
  models::Catalog models(config, resources, cleanup, nullptr);
  models.configure_fleets();

  const ScopeExit stop_loop([&] { loop.stop(); });
  std::vector<ModelCheck> reports;
  for (ServedModel& model : models.all()) {
    model.fleet.wait_for_contact(timeouts.probe);
    FleetCheck check(models, model, timeouts);
    reports.push_back(net::run_on(loop, check.run()));
    std::ranges::move(model.fleet.source_problems(), std::back_inserter(reports.back().problems));
  }
  resources.legs.join();
  loop.stop();
  for (ServedModel& model : models.all()) model.fleet.stop();
  return reports;
}

}  // namespace baton::check
