#include "baton/base/text.h"

#include "check_command.h"
#include "command_line.h"
#include "demo.h"
#include "flag_values.h"
#include "process.h"
#include "replay_command.h"
#include "serve_command.h"
#include "text_commands.h"

namespace baton::cli {
namespace {

void add_source_flags(CLI::App& command, ConfigSource& source) {
  CLI::Option* file =
      command.add_option("--config", source.file, "The YAML file")->type_name("FILE");
  const auto add = [&](const char* name, auto& target, const char* type, const char* help) {
    return command.add_option(name, target, help)
        ->type_name(type)
        ->group("In place of a file")
        ->excludes(file);
  };
  add("--model", source.model, "ID", "A Hugging Face id or a folder");
  add("--name", source.name, "TEXT", "What clients call it [the same]");
  add("--prefill", source.prefill, "URL", "Prefill workers");
  add("--decode", source.decode, "URL", "Decode workers");
  add("--worker", source.both, "URL", "Workers that do both");
  add("--prefill-selector", source.prefill_selector, "KEY=VALUE", "The labels of prefill pods");
  add("--decode-selector", source.decode_selector, "KEY=VALUE", "The labels of decode pods");
  add("--selector", source.selector, "KEY=VALUE", "The labels of pods that do both");
  add("--service-discovery-namespace", source.pod_namespace, "NAME", "Of the pods [baton's own]");
  add("--service-discovery-port", source.pod_port, "PORT", "Of the pods [80]");
  command.add_flag("--service-discovery", source.wants_pods, "A selector implies it")
      ->group("In place of a file")
      ->excludes(file);
  add("--engine", source.engine, "NAME", "By default, the workers are asked")
      ->check(one_of(engines::Adapter::names()));
  add("--policy", source.policy, "NAME", "[predictive]")->check(one_of(routing::kPolicyNames));
  add("--listen", source.listen, "HOST:PORT", "For clients [127.0.0.1:8000]");
  add("--admin-listen", source.admin_listen, "HOST:PORT",
      "For metrics and the status page [127.0.0.1:8001]");
}

void add_serve(CLI::App& app) {
  const auto options = std::make_shared<ServeOptions>();
  CLI::App* command = app.add_subcommand("serve", "Run the router");
  add_source_flags(*command, options->source);
  command->add_flag("--log-json", options->logs_json, "Log a JSON object a line");
  command->add_flag("--log-requests", options->logs_requests, "Log a line for every request");
  command->add_flag("--watch", options->watches, "Reload when the config or its files change");
  command->callback([options] { run_serve(*options); });
}

void add_reload(CLI::App& app) {
  const auto process = std::make_shared<pid_t>();
  CLI::App* command =
      app.add_subcommand("reload", "Reload a running router, and wait for the outcome");
  command->add_option("pid", *process, "Its process id")->required()->check(CLI::PositiveNumber);
  command->callback([process] { run_reload(*process); });
}

void add_check(CLI::App& app) {
  const auto options = std::make_shared<CheckOptions>();
  CLI::App* command =
      app.add_subcommand("check", "Try a config and its workers, and say what to change");
  add_source_flags(*command, options->source);
  command->add_flag("--offline", options->is_offline, "Read only the files, and contact nothing");
  command->add_flag("--strict", options->is_strict, "Fail on any problem, even if it would serve");
  command->callback([options] { run_check(*options); });
}

void add_demo(CLI::App& app) {
  const auto options = std::make_shared<DemoOptions>();
  CLI::App* command =
      app.add_subcommand("demo", "Serve a model through a local prefill and decode worker");
  command->add_option("--port", options->port, "For clients")->capture_default_str();
  command->add_option("--admin-port", options->admin_port, "For metrics [the next port]");
  command->add_option("--model", options->model, "A Hugging Face id or a folder")
      ->capture_default_str();
  command
      ->add_option("--engine", options->engine,
                   "llama runs the weights, sim only takes their time [llama]")
      ->check(CLI::IsMember({"llama", "sim"}));
  command->add_option("--weights", options->weights, "q8 is faster, and f32 is exact [q8]")
      ->check(CLI::IsMember({"f32", "q8"}));
  command->callback([options] { run_demo(*options); });
}

void add_tokenize(CLI::App& app) {
  const auto options = std::make_shared<TokenizeOptions>();
  CLI::App* command =
      app.add_subcommand("tokenize", "JSON Lines of {\"text\"} or chat requests to ids");
  command->add_option("--model", options->model, "A folder or a Hugging Face id")->required();
  command->add_option("--date", options->date, "Today, for the template")->type_name("YYYY-MM-DD");
  command->add_option("--prompt-format", options->format, "By default, the model's")
      ->check(one_of(chat::kFormatNames));
  command
      ->add_option("--chat-template", options->template_file,
                   "A Jinja file, in place of the model's")
      ->type_name("FILE");
  command->add_flag("--allow-control-tokens", options->allow_control_tokens,
                    "Let users' text hold special tokens");
  command->callback([options] { run_tokenize(*options); });
}

void add_render(CLI::App& app) {
  const auto path = std::make_shared<std::string>();
  CLI::App* command = app.add_subcommand("render", "JSON Lines of {\"context\", \"now\"} to text");
  command->add_option("--template", *path, "A Jinja file")->required()->type_name("FILE");
  command->callback([path] { run_render(*path); });
}

using Count = NumberFlag<std::size_t>;
using Number = NumberFlag<double>;

// CLI11's own range check lets "nan" through.
template <class T, class Target>
CLI::Option* add_number(CLI::App& command, NumberFlag<T> flag, Target& target,
                        const std::string& help) {
  const auto read = [flag, &target](const std::string& text) { target = flag.one(text); };
  CLI::Option* option =
      command.add_option_function<std::string>(std::string(flag.name), read, help);
  if constexpr (std::is_same_v<Target, T>) option->default_str(fmt::format("{}", target));
  return option->type_name(std::is_integral_v<T> ? "N" : "X");
}

template <class T>
void add_list(CLI::App& command, NumberFlag<T> flag, std::vector<T>& target,
              const std::string& help) {
  const auto read = [flag, &target](const std::string& text) { target = flag.list(text); };
  command.add_option_function<std::string>(std::string(flag.name), read, help)
      ->join(',')
      ->type_name("LIST")
      ->default_str(fmt::format("{}", target.front()));
}

void add_sweep_flags(CLI::App& command, replay::Sweep& sweep) {
  command
      .add_option_function<std::string>(
          "--policy", [&sweep](const std::string& text) { sweep.policies = parse_policies(text); },
          comma_list(routing::kPolicyNames) + " [all]")
      ->join(',')
      ->type_name("LIST");
  add_list(command, Count{"--prefill", 1, 4096}, sweep.prefill_ranks, "Prefill ranks");
  add_list(command, Count{"--decode", 1, 4096}, sweep.decode_ranks, "Decode ranks");
  add_list(command, Count{"--both", 1, 4096}, sweep.both_ranks,
           "Ranks that do both, in place of those");
  command.get_option("--both")->default_str("")->excludes("--prefill", "--decode");
  add_list(command, Number{"--speed", 0.001, 1000}, sweep.speeds, "Divides the trace's delays");
  add_list(command, Number{"--dynamo-weight", 0, 1e6}, sweep.dynamo_weights,
           "Of a request's own uncached tokens");
  routing::DynamoSettings& dynamo = sweep.base.routing.dynamo;
  command.add_flag("--dynamo-predicted-blocks", dynamo.predicted_blocks,
                   "Count blocks that were routed before their events arrive");
  command.add_flag("--dynamo-queue", dynamo.queue, "Hold requests, and release the shortest first");
  command.add_flag("--dynamo-conditional", dynamo.conditional,
                   "With --prefill-on-decode: compute a short new part on the decode rank");
  command
      .add_option("--dynamo-queue-tokens", dynamo.queue_tokens,
                  "Hold them while every rank has more than this to compute")
      ->check(CLI::Range(0, 1 << 30))
      ->capture_default_str();
}

void add_scenario_flags(CLI::App& command, replay::Scenario& scenario) {
  constexpr std::size_t kMaxTokens = 1'000'000'000'000;
  add_number(command, Count{"--cache-tokens", 1, kMaxTokens}, scenario.cache_tokens,
             "Of each rank");
  add_number(command, Count{"--decode-tokens", 1, kMaxTokens}, scenario.decode_tokens,
             "Of each decode rank [no limit]");
  add_number(command, Count{"--max-running", 1, 1'000'000}, scenario.max_running,
             "Requests on each decode rank [no limit]");
  add_number(command, Count{"--chunk-tokens", 16, kMaxTokens}, scenario.chunk_tokens,
             "Prompt tokens in a step [one whole prompt]");
  add_number(command, Number{"--prefill-rate", 100, 1e9}, scenario.timing.prefill_tokens_per_second,
             "Prompt tokens a second");
  add_number(command, Number{"--decode-step", 0, 10}, scenario.timing.decode_step_seconds,
             "Seconds between output tokens");
  command.add_flag("--prefill-on-decode", scenario.prefill_on_decode,
                   "Decode ranks keep a cache, and can compute prompts");
  add_number(command, Number{"--token-gap", 0.0001, 3600}, scenario.routing.token_gap,
             "The target for the seconds between tokens [none]");
  add_number(command, Number{"--first-token", 0.0001, 3600}, scenario.first_token_target,
             "The target for the seconds to the first token [none]");
  add_number(command, Number{"--noise", 0, 1}, scenario.noise,
             "Relative standard deviation of every duration");
  add_number(command, Count{"--slow-ranks", 0, 4096}, scenario.slow_ranks,
             "Prefill ranks that are slower");
  add_number(command, Number{"--slowdown", 1, 100}, scenario.slowdown,
             "How many times as long those take");
  add_number(command, Count{"--seed", 0, SIZE_MAX}, scenario.seed,
             "For start times, noise and ties");
}

void add_sizing_flags(CLI::App& command, ReplayOptions& options) {
  CLI::Option* smallest = command.add_flag("--smallest", options.smallest,
                                           "Find the smallest fleet that meets the targets");
  CLI::Option* scaler =
      command.add_option("--scaler", options.scaler, "Let a scaler resize the fleet as it runs")
          ->check(one_of(sizing::kScalingRuleNames))
          ->type_name("NAME")
          ->excludes(smallest);
  add_number(command, Number{"--startup", 0, 3600}, options.sweep.base.startup_seconds,
             "Seconds that a new rank takes to come up")
      ->needs(scaler);
  add_number(command, Count{"--context-tokens", 1, 1 << 30}, options.context_tokens,
             "The model's context length, for Dynamo's scaler")
      ->needs(scaler);
  command.get_option("--svg")->excludes("--both", "--smallest", "--scaler");
}

void add_replay(CLI::App& app) {
  const auto options = std::make_shared<ReplayOptions>();
  CLI::App* command = app.add_subcommand("replay", "Play a trace at the router in virtual time");
  command->footer("A LIST holds values and ranges, such as 2,4,8 or 4-8 or 1-2:0.25.");
  command
      ->add_option("trace", options->trace,
                   "A recording or a folder of them, or a Mooncake or WEKA trace")
      ->required()
      ->type_name("FILE");
  command->add_option("--model", options->model, "Which of a recording's models to play")
      ->type_name("NAME");
  add_sweep_flags(*command, options->sweep);
  add_scenario_flags(*command, options->sweep.base);
  add_number(*command, Number{"--transfer-us-per-token", 0, 1e4}, options->transfer_us_per_token,
             "Moving a cache to its decode rank");
  add_number(*command, Number{"--fetch-us-per-token", 0, 1e4}, options->fetch_us_per_token,
             "Fetching a prefix from another rank [ranks cannot]");
  add_number(*command, Number{"--decode-us-per-token", 0, 1e4}, options->decode_us_per_token,
             "Added to a decode step by each running prompt token");
  command->add_flag("--json", options->json, "A line of JSON for each run, in place of the table");
  command->add_option("--svg", options->svg, "Draw latency against load")->type_name("FILE");
  add_sizing_flags(*command, *options);
  command->callback([options] { run_replay(*options); });
}

}  // namespace
}  // namespace baton::cli

int main(int argc, char** argv) {
  using namespace baton::cli;
  return run_main([&] {
    CLI::App app("A KV-aware router for disaggregated LLM fleets", "baton");
    app.require_subcommand(1);
    add_serve(app);
    add_reload(app);
    add_check(app);
    add_demo(app);
    add_tokenize(app);
    add_render(app);
    add_replay(app);
    return parse_and_run(app, argc, argv);
  });
}
