#include "baton/config/config.h"

#include <algorithm>

#include "baton/base/cgroup.h"
#include "baton/base/file.h"
#include "baton/base/text.h"
#include "baton/base/yaml.h"
#include "baton/chat/model.h"
#include "baton/config/workers.h"

#include "access.h"
#include "redis.h"

namespace baton::config {
namespace {

constexpr std::int64_t kMaxThreads = 1024;

net::Address read_listen(const Yaml& node) {
  const auto address = net::Address::parse(node.string());
  if (!address) node.reject(address.error().message);
  return *address;
}

// A relative folder is relative to the config file, wherever the daemon is started from.
hub::ModelSource read_source(const Yaml& path, const std::optional<Yaml>& revision,
                             const std::filesystem::path& config_dir) {
  const std::filesystem::path folder = config_dir / path.string();
  std::error_code unreadable;
  const bool is_folder = std::filesystem::is_directory(folder, unreadable);
  if (!is_folder && !hub::is_model_id(path.string())) {
    path.reject(
        fmt::format("expected a folder or a Hugging Face id like Qwen/Qwen3-8B, and {} is neither",
                    folder.string()));
  }

  if (is_folder && revision)
    revision->reject("applies only to a Hugging Face id, and path is a folder");
  if (is_folder) return {.path = folder};
  if (revision && !hub::is_revision(revision->string()))
    revision->reject("expected a commit, or a branch or tag with no slash");
  return {.path = path.string(), .revision = revision ? revision->string() : "main"};
}

chat::PromptOptions read_prompt_options(const Yaml& model,
                                        const std::filesystem::path& config_dir) {
  chat::PromptOptions options;
  if (const auto format = model.find("prompt_format")) {
    options.format = format->choice<chat::FormatKind>(chat::kFormatNames);
  }
  if (const auto file = model.find("chat_template")) {
    options.template_file = config_dir / file->string();
    if (const auto content = read_file(*options.template_file); !content) {
      file->reject(fmt::format("expected the path of a Jinja file: {}",
                               excerpt(content.error().message, 300)));
    }
    if (options.format.value_or(chat::FormatKind::jinja) != chat::FormatKind::jinja) {
      file->reject("applies only to prompt_format: jinja");
    }
  }
  if (const auto allow = model.find("allow_control_tokens"))
    options.allow_control_tokens = allow->boolean();
  if (const auto size = model.find("tokenizer_cache")) options.cache_bytes = size->byte_size(0);
  const auto read_name = [&](std::string_view key, const std::vector<std::string_view>& names) {
    const auto name = model.find(key);
    return name ? std::optional<std::string>(names[name->choice<std::size_t>(names)])
                : std::nullopt;
  };
  options.tool_format = read_name("tool_format", chat::tool_format_names());
  options.reasoning_format = read_name("reasoning_format", chat::reasoning_format_names());
  return options;
}

routing::DynamoSettings read_dynamo(const Yaml& node) {
  node.allow_keys({"weight", "predicted_blocks", "queue", "queue_tokens", "conditional"});
  routing::DynamoSettings settings;
  if (const auto weight = node.find("weight"))
    settings.weight = static_cast<double>(weight->integer(0, 1024));
  if (const auto conditional = node.find("conditional"))
    settings.conditional = conditional->boolean();
  if (const auto predicted = node.find("predicted_blocks"))
    settings.predicted_blocks = predicted->boolean();
  if (const auto queue = node.find("queue")) settings.queue = queue->boolean();
  if (const auto tokens = node.find("queue_tokens"))
    settings.queue_tokens = tokens->integer(0, INT32_MAX);
  return settings;
}

void read_routing(const Yaml& node, ModelEntry& model) {
  node.allow_keys({"policy", "local_prefill_tokens", "seeded_to_deterministic", "priority", "hold",
                   "dynamo", "other_routers", "prefill_on_decode", "fetch"});
  routing::Settings& settings = model.fleet.routing;
  if (const auto policy = node.find("policy"))
    settings.policy = policy->choice<routing::Policy>(routing::kPolicyNames);
  if (const auto tokens = node.find("local_prefill_tokens"))
    settings.local_prefill_tokens = tokens->integer(0, INT32_MAX);
  if (const auto on_decode = node.find("prefill_on_decode"))
    settings.prefill_on_decode = on_decode->boolean();
  if (const auto fetch = node.find("fetch")) settings.fetch = fetch->boolean();
  if (const auto others = node.find("other_routers")) model.has_other_routers = others->boolean();
  if (const auto hold = node.find("hold")) settings.hold = hold->boolean();
  if (const auto dynamo = node.find("dynamo")) {
    if (settings.policy != routing::Policy::dynamo)
      dynamo->reject("applies only to policy: dynamo");
    settings.dynamo = read_dynamo(*dynamo);
  }
  if (const auto seeded = node.find("seeded_to_deterministic"))
    model.seeded_to_deterministic = seeded->boolean();
  constexpr std::array<std::string_view, 2> kOrders{"higher_first", "lower_first"};
  if (const auto order = node.find("priority"))
    model.lower_priority_first = order->choice<bool>(kOrders);
}

replay::Targets read_targets(const Yaml& node) {
  node.allow_keys({"first_token", "token_gap"});
  const auto seconds = [&](std::string_view key) {
    const auto value = node.find(key);
    return value ? std::optional(to_seconds(value->duration())) : std::nullopt;
  };
  return {seconds("first_token"), seconds("token_gap")};
}

void read_task(const Yaml& node, const std::filesystem::path& config_dir, ModelEntry& model) {
  using generation::Task;
  const auto task = node.find("task");
  if (task) model.task = task->choice<Task>(generation::kTaskNames);
  if (const auto path = node.find("client_tokenizer")) {
    if (model.task != Task::embed) path->reject("applies only to task: embed");
    model.client_tokenizer = read_source(*path, std::nullopt, config_dir);
  }
  if (model.task == Task::generate) return;
  if (const auto targets = node.find("targets")) targets->reject("applies only to task: generate");
  if (std::ranges::any_of(model.fleet.workers, [](auto& each) { return each.role != Role::both; }))
    task->reject("needs workers with the role both, since no cache is handed over");
}

ModelEntry read_model(const Yaml& node, const std::filesystem::path& config_dir) {
  node.allow_keys({"name", "aliases", "path", "revision", "prompt_format", "chat_template",
                   "allow_control_tokens", "allow_media_urls", "tokenizer_cache", "tool_format",
                   "reasoning_format", "reasoning_field", "mode", "routing", "targets", "workers",
                   "task", "client_tokenizer", "max_image_pixels"});
  ModelEntry model{.name = node.require("name").string(),
                   .source = read_source(node.require("path"), node.find("revision"), config_dir),
                   .prompts = read_prompt_options(node, config_dir)};
  if (const auto aliases = node.find("aliases")) {
    for (const Yaml& alias : aliases->items()) model.aliases.push_back(alias.string());
  }
  if (const auto mode = node.find("mode"))
    model.mode = mode->choice<engines::Mode>(engines::kModeNames);
  if (const auto field = node.find("reasoning_field"))
    model.reasoning_field = field->choice<api::ReasoningField>(api::kReasoningFieldNames);
  model.fleet.workers = read_workers(node.require("workers"), config_dir);
  if (const auto allow = node.find("allow_media_urls")) model.allow_media_urls = allow->boolean();
  if (const auto routing = node.find("routing")) read_routing(*routing, model);
  if (const auto targets = node.find("targets")) model.targets = read_targets(*targets);
  model.fleet.routing.token_gap = model.targets.token_gap;
  if (const auto pixels = node.find("max_image_pixels"))
    model.max_image_pixels = pixels->integer(1, INT64_MAX);
  read_task(node, config_dir, model);
  return model;
}

void read_threads(const Yaml& node, Config& config) {
  node.allow_keys({"io", "prepare"});
  if (const auto io = node.find("io")) config.io_threads = io->integer(1, kMaxThreads);
  if (const auto prepare = node.find("prepare"))
    config.prepare_threads = prepare->integer(1, kMaxThreads);
}

void read_timeouts(const Yaml& node, Config& config) {
  node.allow_keys({"connect", "probe", "queue", "first_token", "between_tokens", "keep_alive",
                   "client_idle", "client_stall", "grace", "drain"});
  const auto read = [&](std::string_view key, Duration& setting) {
    if (const auto value = node.find(key)) setting = value->duration();
  };
  read("connect", config.timeouts.connect);
  read("probe", config.timeouts.probe);
  read("queue", config.timeouts.queue);
  read("keep_alive", config.timeouts.keep_alive);
  read("grace", config.timeouts.grace);
  read("drain", config.timeouts.drain);
  read("first_token", config.timeouts.first_token);
  read("between_tokens", config.timeouts.between_tokens);
  read("client_idle", config.http.idle_timeout);
  read("client_stall", config.http.stall_timeout);
}

void read_limits(const Yaml& node, Config& config) {
  node.allow_keys({"body", "bytes_in_flight", "connections", "concurrency", "queue"});
  net::HttpLimits& http = config.http;
  if (const auto size = node.find("body")) http.max_body_bytes = size->byte_size(1);
  if (const auto size = node.find("bytes_in_flight")) http.max_bytes_in_flight = size->byte_size(1);
  if (const auto count = node.find("connections"))
    http.max_connections = count->integer(1, INT32_MAX);
  if (const auto count = node.find("concurrency"))
    config.capacity.concurrency = count->integer(1, INT32_MAX);
  if (const auto count = node.find("queue")) config.capacity.queue = count->integer(0, INT32_MAX);
}

void read_retries(const Yaml& node, dispatch::Retries& retries) {
  node.allow_keys({"attempts", "budget", "resume"});
  if (const auto count = node.find("attempts")) retries.attempts = count->integer(0, 100);
  if (const auto count = node.find("budget")) retries.budget = count->integer(1, INT32_MAX);
  if (const auto resume = node.find("resume")) retries.resume = resume->boolean();
}

otlp::Setup read_tracing(const std::optional<Yaml>& node) {
  if (!node) return otlp::read_setup(std::nullopt, otlp::process_variable);
  node->allow_keys({"otlp_endpoint"});
  const Yaml url = node->require("otlp_endpoint");
  const auto endpoint = otlp::Endpoint::parse(url.string(), /*is_for_traces=*/false);
  if (!endpoint) url.reject(endpoint.error().message);
  return otlp::read_setup(*endpoint, otlp::process_variable);
}

sizing::RecordSettings read_record(const Yaml& node, const std::filesystem::path& config_dir) {
  node.allow_keys({"folder", "max_bytes"});
  sizing::RecordSettings settings{.folder = config_dir / node.require("folder").string()};
  if (const auto size = node.find("max_bytes"))
    settings.max_bytes = size->byte_size(sizing::RecordSettings::kLeastBytes);
  return settings;
}

// As a browser sends it.
std::string read_origin(const Yaml& node) {
  std::string origin = node.string();
  for (char& byte : origin)
    byte = static_cast<char>(std::tolower(static_cast<unsigned char>(byte)));
  if (origin.ends_with('/')) origin.pop_back();
  if (origin.starts_with("https:") && origin.ends_with(":443")) origin.resize(origin.rfind(':'));
  if (origin.starts_with("http:") && origin.ends_with(":80")) origin.resize(origin.rfind(':'));
  const std::size_t host = origin.find("://");
  if (origin != "*" && (host == std::string::npos || host + 3 == origin.size() ||
                        origin.find_first_of("/* ,", host + 3) != std::string::npos))
    node.reject(R"(expected an origin with no path, such as https://app.example, or "*" for all)");
  return origin;
}

void refuse_same_names(const Yaml& node, const ModelEntry& model, const ModelEntry& other) {
  const auto names_of = [](const ModelEntry& entry) {
    std::vector<std::string_view> names(entry.aliases.begin(), entry.aliases.end());
    names.emplace_back(entry.name);
    return names;
  };
  const std::vector<std::string_view> names = names_of(model);
  const auto same = std::ranges::find_first_of(names, names_of(other));
  if (same != names.end()) node.reject(fmt::format("another model is named '{}' already", *same));
}

Config read_config(const Yaml& root, const std::filesystem::path& config_dir) {
  root.allow_keys({"listen", "admin_listen", "metrics_listen", "tls", "admin_tls", "admin_key_file",
                   "tenants", "shared_limits", "store", "log_requests", "tracing", "record",
                   "threads", "timeouts", "limits", "retries", "cors_origins", "models"});
  Config config{.directory = config_dir};
  if (const auto node = root.find("listen")) config.listen = read_listen(*node);
  if (const auto node = root.find("admin_listen")) config.admin_listen = read_listen(*node);
  if (const auto node = root.find("metrics_listen")) config.metrics_listen = read_listen(*node);
  if (const auto node = root.find("log_requests")) config.log_requests = node->boolean();
  config.tracing = read_tracing(root.find("tracing"));
  if (const auto node = root.find("record")) config.record = read_record(*node, config_dir);
  if (const auto node = root.find("threads")) read_threads(*node, config);
  if (const auto node = root.find("timeouts")) read_timeouts(*node, config);
  net::HttpLimits& http = config.http;
  // The rest is for preparing requests, for the models' files and for the index.
  http.max_bytes_in_flight =
      std::min(http.max_bytes_in_flight, CgroupLimits::own().memory_bytes.value_or(SIZE_MAX) / 4);
  if (const auto node = root.find("limits")) read_limits(*node, config);
  // A larger body would be told to try again for ever.
  http.max_body_bytes = std::min(http.max_body_bytes, http.max_bytes_in_flight);
  if (const auto node = root.find("retries")) read_retries(*node, config.retries);
  if (const auto list = root.find("cors_origins")) {
    for (const Yaml& origin : list->items()) config.cors_origins.push_back(read_origin(origin));
  }
  read_access(root, config_dir, config);
  if (const auto node = root.find("shared_limits"))
    config.shared_limits = read_shared_limits(*node, config_dir);
  if (const auto node = root.find("store")) read_store(*node, config);

  for (const Yaml& node : root.require("models").items()) {
    ModelEntry model = read_model(node, config_dir);
    for (const ModelEntry& other : config.models) refuse_same_names(node, model, other);
    config.models.push_back(std::move(model));
  }
  return config;
}

}  // namespace

Result<Config> Config::load(const std::string& path) {
  return catching([&] {
    const Yaml root = Yaml::load(path);
    return read_config(root, std::filesystem::absolute(path).parent_path());
  });
}

Result<Config> Config::parse(const std::string& text, const std::string& name) {
  return catching(
      [&] { return read_config(Yaml::parse(text, name), std::filesystem::current_path()); });
}

}  // namespace baton::config
