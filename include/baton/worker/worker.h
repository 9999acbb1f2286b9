#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "baton/base/role.h"
#include "baton/net/address.h"
#include "baton/timing/timing_model.h"

// baton-worker: our own inference server. It speaks SGLang's HTTP and KV-event protocol.
namespace baton::worker {

enum class EngineKind { llama, sim };

struct SimOptions {
  timing::TimingModel timing;
  std::optional<std::size_t> reply_tokens;      // without it, a reply runs to its limit
  std::optional<std::filesystem::path> script;  // replies by their cues

  std::string layout = "tiny";          // one of kv::preset_names()
  std::optional<std::uint64_t> layers;  // in place of the layout's own number
  std::size_t tp_size = 1;
  std::size_t pp_size = 1;
  bool dp_attention = false;  // the ranks share out `tp_size`, and do not each have it
  std::optional<int> cuda_device;
};

// What is optional here has a default that depends on the engine and the model.
struct Options {
  EngineKind engine = EngineKind::llama;
  Role role = Role::both;
  std::filesystem::path model;      // a folder or a GGUF file; the sim engine can do without
  std::filesystem::path cache_dir;  // for converted models, and the default transfer secret

  net::Address listen{"127.0.0.1", 30000};
  std::uint16_t bootstrap_port = 0;  // 0 takes a free one, here and below
  std::uint16_t events_port = 0;
  std::uint16_t fetch_port = 0;
  bool incremental_output = false;
  bool frame_per_token = false;
  Duration transfer_timeout = std::chrono::minutes(5);
  Duration fetch_timeout = std::chrono::seconds(2);
  std::optional<std::filesystem::path> transfer_secret_file;
  std::string transports = "auto";
  std::string fabric_provider;
  std::string fabric_device;
  bool transfer_tls = false;
  bool shared_memory = true;

  std::size_t ranks = 1;
  std::size_t page_tokens = 16;
  bool prefix_cache = true;
  // A request's logits do not depend on other requests, on the cache, or on a hand-off.
  bool deterministic = false;
  // For llama.cpp.
  bool half_precision_cache = false;
  bool quantize = false;  // the weights, to 8 bits, when they are converted
  std::optional<std::size_t> context_tokens;
  // For each rank.
  std::optional<std::size_t> capacity_tokens;
  std::optional<std::size_t> chunk_tokens;
  std::optional<std::size_t> max_running;
  std::optional<std::size_t> threads;

  SimOptions sim;
};

// Why `--engine llama` cannot run here, if it cannot.
std::optional<std::string> why_no_llama();

// Serves from construction to destruction, on threads of its own.
class Worker {
 public:
  // Loads the model and binds its ports, or throws a Failure.
  explicit Worker(const Options& options);
  ~Worker();

  const net::Address& address() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace baton::worker
