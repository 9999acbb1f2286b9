#include "baton/base/log.h"
#include "baton/base/text.h"
#include "baton/hub/hub.h"
#include "baton/transfer/presets.h"
#include "baton/worker/worker.h"

#include "command_line.h"

namespace baton::cli {
namespace {

using worker::EngineKind;

// The flags that are not simply members of worker::Options.
struct Flags {
  worker::Options options;
  std::string engine = "llama";
  std::string role = "both";
  std::string model;
  std::string weights = "f32";
  std::string device = "cpu";
  double transfer_timeout_seconds = 300;
  double fetch_timeout_seconds = 2;
  bool no_prefix_cache = false;
  bool no_shared_memory = false;
  bool instant = false;
  bool check_llama = false;
};

void add_serving_flags(CLI::App& app, Flags& flags) {
  worker::Options& options = flags.options;
  app.add_option("--engine", flags.engine, "llama runs real weights, sim only takes their time")
      ->check(CLI::IsMember({"llama", "sim"}));
  app.add_option("--role", flags.role, "Which part of a request to serve")
      ->check(one_of(kRoleNames));
  app.add_option("--model", flags.model, "A Hugging Face id, a folder or a GGUF file");
  app.add_option("--host", options.listen.host, "Where all ports listen");
  app.add_option("--port", options.listen.port, "For HTTP; 0 takes a free one");
  app.add_option("--bootstrap-port", options.bootstrap_port,
                 "Where decode workers fetch caches; 0 takes a free one");
  app.add_option("--kv-events-port", options.events_port,
                 "The first of two ports a rank; 0 takes free ones");
  app.add_option("--fetch-port", options.fetch_port,
                 "Where peers fetch prefixes, the first of one port a rank; 0 takes free ones");
  app.add_option("--fetch-timeout", flags.fetch_timeout_seconds,
                 "Seconds of a peer's silence after which a prefix is computed instead")
      ->check(CLI::Range(0.001, 86400.0));
  app.add_option("--transfer-timeout", flags.transfer_timeout_seconds,
                 "Seconds to wait for the other leg")
      ->check(CLI::Range(0.001, 86400.0));
  app.add_option("--transfer-secret-file", options.transfer_secret_file,
                 "What workers prove to each other [one for this user and host]");
  app.add_option(
      "--transport", options.transports,
      "How caches may move: auto, or some of ipc, shm, fabric, nccl and tcp, with commas. "
      "auto,-nccl leaves one out");
  app.add_flag("--no-shared-memory", flags.no_shared_memory,
               "Move caches over the network even on one host");
  app.add_option("--fabric-provider", options.fabric_provider, "libfabric's [verbs or efa]");
  app.add_option("--fabric-device", options.fabric_device,
                 "Such as mlx5_0 [the one nearest to the GPU]");
  app.add_flag("--transfer-tls", options.transfer_tls, "Encrypt the caches that leave the host");
  app.add_flag("--incremental-streaming-output", options.incremental_output,
               "Frames hold only new tokens, not all so far");
  app.add_flag("--frame-per-token", options.frame_per_token,
               "Never join tokens in a frame, even if the reader is behind");
  app.add_flag("--deterministic", options.deterministic,
               "Give a request the same logits whatever else runs or is cached; slower");
  app.add_flag("--check-llama", flags.check_llama,
               "Print ok if --engine llama can run, or else why not");
}

void add_size_flags(CLI::App& app, Flags& flags) {
  worker::Options& options = flags.options;
  const CLI::Range few(1, 4096);
  const CLI::Range many(1, 1 << 30);
  app.add_option("--ranks", options.ranks, "Data-parallel ranks, each with its own cache")
      ->check(few);
  app.add_option("--page-size", options.page_tokens, "Tokens in a page")->check(few);
  app.add_option("--capacity-tokens", options.capacity_tokens,
                 "A rank's cache [llama 8192, sim 1048576; twice that if it decodes]")
      ->check(many);
  app.add_option("--context-length", options.context_tokens,
                 "Prompt and output together [the model's, if it fits]")
      ->check(many);
  app.add_option("--chunk-tokens", options.chunk_tokens,
                 "Prompt tokens in a step [llama 256, sim 4096]")
      ->check(many);
  app.add_option("--max-running", options.max_running,
                 "Requests on a rank at once [llama 32, sim 2048]")
      ->check(many);
  app.add_option("--threads", options.threads,
                 "llama.cpp's, for a rank [its share of the cores, up to 8]")
      ->check(few);
  app.add_option("--weights", flags.weights,
                 "What safetensors become: f32 is exact, and q8 is faster")
      ->check(CLI::IsMember({"f32", "q8"}));
  app.add_flag("--kv-f16", options.half_precision_cache, "Halve the memory of llama.cpp's cache");
  app.add_flag("--no-prefix-cache", flags.no_prefix_cache, "Keep no pages after a request");
}

void add_sim_flags(CLI::App& app, Flags& flags) {
  worker::SimOptions& sim = flags.options.sim;
  app.add_option("--sim-prefill-rate", sim.timing.prefill_tokens_per_second,
                 "Prompt tokens a second")
      ->check(CLI::Range(1.0, 1e12));
  app.add_option("--sim-decode-step", sim.timing.decode_step_seconds,
                 "Seconds between output tokens")
      ->check(CLI::Range(0.0, 3600.0));
  app.add_flag("--sim-instant", flags.instant, "Take no time at all");
  app.add_option("--sim-reply-tokens", sim.reply_tokens,
                 "End a reply after this many [run to its limit]")
      ->check(CLI::Range(1, 1 << 30));
  app.add_option("--sim-script", sim.script,
                 "A JSON object: the reply to give after each cue, or null to crash");
}

CLI::App& add_layout_flags(CLI::App& app, Flags& flags) {
  worker::SimOptions& sim = flags.options.sim;
  const CLI::Range few(1, 1024);
  CLI::App& group = *app.add_option_group("The sim engine's cache");
  group.option_defaults()->always_capture_default();
  group.add_option("--layout", sim.layout, "Which model's cache the pages are shaped like")
      ->check(CLI::IsMember(kv::preset_names()));
  group.add_option("--layers", sim.layers, "In place of that model's number")->check(few);
  group.add_option("--tp-size", sim.tp_size, "Tensor-parallel shards of a rank")->check(few);
  group.add_option("--pp-size", sim.pp_size, "Pipeline stages of a rank")->check(few);
  group.add_flag("--dp-attention", sim.dp_attention, "--tp-size is for all ranks together");
  group.add_option("--device", flags.device, "Where the pages are; cuda is the first visible GPU")
      ->check(CLI::IsMember({"cpu", "cuda"}));
  return group;
}

worker::Options to_options(const Flags& flags) {
  worker::Options options = flags.options;
  options.engine = flags.engine == "llama" ? EngineKind::llama : EngineKind::sim;
  options.role = from_name<Role>(kRoleNames, flags.role);
  options.transfer_timeout = from_seconds(flags.transfer_timeout_seconds);
  options.fetch_timeout = from_seconds(flags.fetch_timeout_seconds);
  options.prefix_cache = !flags.no_prefix_cache;
  options.quantize = flags.weights == "q8";
  options.shared_memory = !flags.no_shared_memory;
  if (flags.device == "cuda") options.sim.cuda_device = 0;
  options.cache_dir = hub::cache_dir();
  if (flags.instant) options.sim.timing = timing::TimingModel::instant();
  if (!flags.model.empty()) {
    const auto files =
        options.engine == EngineKind::llama ? hub::Files::text_and_weights : hub::Files::text;
    options.model = value_or_throw(hub::locate({flags.model}, files));
  }
  return options;
}

void run(const Flags& flags) {
  if (flags.check_llama) return fmt::print("{}\n", worker::why_no_llama().value_or("ok"));
  log::set_style({.name = flags.role + "-worker"});
  const worker::Worker worker(to_options(flags));
  // The one line on stdout, for whoever started us with --port 0.
  wait_for_stop_signal([&] {
    fmt::print("{}\n", worker.address().to_url("http"));
    std::fflush(stdout);
  });
}

}  // namespace
}  // namespace baton::cli

int main(int argc, char** argv) {
  using namespace baton::cli;
  return run_main([&] {
    Flags flags;
    CLI::App app("An inference worker that speaks SGLang's protocol", "baton-worker");
    app.option_defaults()->always_capture_default();
    add_serving_flags(app, flags);
    add_size_flags(app, flags);
    add_sim_flags(app, flags);
    const CLI::App& layout_flags = add_layout_flags(app, flags);
    app.callback([&] {
      if (layout_flags.count_all() > 0 && flags.engine != "sim") {
        baton::throw_invalid(
            "--layout, --layers, the parallel sizes and --device need --engine sim");
      }
      run(flags);
    });
    return parse_and_run(app, argc, argv);
  });
}
