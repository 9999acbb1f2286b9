#include "demo.h"

#include <thread>

#include "baton/base/json.h"
#include "baton/base/json_writer.h"
#include "baton/base/log.h"
#include "baton/net/blocking.h"
#include "baton/net/http_call.h"
#include "baton/net/http_server.h"
#include "baton/server/server.h"

#include "child_process.h"
#include "process.h"

namespace baton::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kHost = "127.0.0.1";

std::string worker_program() {
  return fs::canonical("/proc/self/exe").replace_filename("baton-worker");
}

// The daemon does not link llama.cpp, so the worker is asked.
void require_llama() {
  const auto answer = ChildProcess({worker_program(), "--check-llama"}).read_line();
  if (answer == "ok") return;
  throw_invalid("{}. To try baton without it, add --engine sim, whose replies are random tokens",
                answer.value_or("llama.cpp crashed while loading"));
}

// The port that binding would give, or an error. This is asked before the slow steps.
Result<std::uint16_t> try_port(std::uint16_t port) {
  return catching([port] {
    net::EventLoop loop("probe");
    return net::HttpServer({kHost, port}, {&loop}, {}).address().port;
  });
}

class WorkerProcess {
 public:
  WorkerProcess(const DemoOptions& options, const fs::path& model, Role role, int ranks)
      : process_(arguments(options, model, role, ranks)) {
    const auto url = process_.read_line();
    if (!url) throw_invalid("the {} worker could not start", to_string(role));
    config = {.address = value_or_throw(net::Address::parse_url(*url, "http")),
              .engine = &engines::Adapter::named("sglang"),
              .role = role};
  }

  fleet::WorkerConfig config;

 private:
  static std::vector<std::string> arguments(const DemoOptions& options, const fs::path& model,
                                            Role role, int ranks) {
    std::vector<std::string> list{worker_program(),
                                  "--port=0",
                                  "--incremental-streaming-output",
                                  "--engine=" + options.engine,
                                  "--weights=" + options.weights,
                                  "--model=" + model.string(),
                                  fmt::format("--role={}", to_string(role)),
                                  fmt::format("--ranks={}", ranks)};
    // Left alone, a simulated reply would run to the end of the context.
    if (options.engine == "sim") list.emplace_back("--sim-reply-tokens=512");
    return list;
  }

  ChildProcess process_;
};

net::Task<Result<std::string>> fetch_body(std::string url, std::string_view path,
                                          std::string body) {
  const auto timeout = std::chrono::minutes(2);
  net::HttpCall call(value_or_throw(net::Address::parse_url(url, "http")), timeout, nullptr);
  auto answer = co_await call.fetch("POST", path, std::move(body), timeout);
  if (!answer) co_return std::unexpected(answer.error());
  if (answer->status != 200)
    co_return fail(ErrorKind::upstream, "{} gave {}", path, answer->status);
  co_return std::move(answer->body);
}

std::string post(std::string url, std::string_view path, std::string body) {
  net::EventLoop loop("demo");
  return value_or_throw(net::run_on(loop, fetch_body(std::move(url), path, std::move(body))));
}

std::string shell_quoted(std::string_view text) {
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
  return quoted + "'";
}

// Asks the next question of a conversation, and says where its prompt was computed.
void show_turn(const server::Server& server, const std::string& model,
               std::vector<std::string>& messages, std::string question) {
  messages.push_back(std::move(question));
  std::string request;
  JsonWriter json(request);
  json.begin_object().field("model", model).field("temperature", 0).field("max_tokens", 48);
  json.key("messages").begin_array();
  for (std::size_t i = 0; i < messages.size(); ++i)
    json.begin_object()
        .field("role", i % 2 == 0 ? "user" : "assistant")
        .field("content", messages[i])
        .end_object();
  json.end_array().end_object();

  JsonParser parser;
  const Json decision = value_or_throw(parser.parse(post(server.admin_url(), "/explain", request)));
  const std::string way(decision["way"].string().value_or(""));
  const Json reply =
      value_or_throw(parser.parse(post(server.url(), "/v1/chat/completions", request)));
  const Json usage = reply["usage"];
  fmt::print("\n> {}\n", messages.back());
  messages.emplace_back(reply["choices"].items().at(0)["message"]["content"].string().value_or(""));
  fmt::print("{}\n({} of {} prompt tokens were cached, and the {} worker computed the rest.)\n",
             messages.back(), usage["prompt_tokens_details"]["cached_tokens"].text(),
             usage["prompt_tokens"].text(), way == "decode" ? "decode" : "prefill");
}

void show_conversation(const server::Server& server, const std::string& model) {
  std::vector<std::string> messages;
  for (const char* question : {"What does a lighthouse keeper do?", "Say that in five words."}) {
    const auto shown = catching([&] { show_turn(server, model, messages, question); });
    if (!shown) return log::warning("the sample conversation failed: {}", shown.error().message);
  }
}

void print_welcome(const server::Server& server, const std::string& model, bool simulated) {
  std::string request;
  JsonWriter json(request);
  json.begin_object().field("model", model).field("max_tokens", 64).key("messages").begin_array();
  json.begin_object()
      .field("role", "user")
      .field("content", "What is the capital of France?")
      .end_object();
  json.end_array().end_object();

  const std::string url = server.url();
  fmt::print("\nbaton is serving {} through a prefill worker (2 ranks) and a decode worker.\n",
             model);
  if (simulated)
    fmt::print("They run the timing model, which has no weights: replies are random tokens.\n");
  fmt::print("\n  curl {}/v1/chat/completions -H 'Content-Type: application/json' -d {}\n\n", url,
             shell_quoted(request));
  fmt::print("OpenAI base URL: {}/v1\nStatus page: {}/\nCtrl-C stops everything.\n\n", url,
             server.admin_url());
  std::fflush(stdout);
}

}  // namespace

void run_demo(const DemoOptions& options) {
  config::Config config{.log_requests = true};
  const auto port = try_port(options.port);
  if (!port) throw_invalid("{}; choose another with --port", port.error().message);
  config.listen = {kHost, *port};
  config.admin_listen = {kHost, options.admin_port.value_or(try_port(*port + 1).value_or(0))};

  const bool simulated = options.engine == "sim";
  if (!simulated) require_llama();
  const fs::path model_dir = value_or_throw(
      hub::locate({options.model}, simulated ? hub::Files::text : hub::Files::text_and_weights));
  if (!fs::is_directory(model_dir))
    throw_invalid("--model must be a folder or a model id, since the router needs tokenizer.json");

  // One after the other, so that the weights are converted once.
  const WorkerProcess prefill(options, model_dir, Role::prefill, 2);
  const WorkerProcess decode(options, model_dir, Role::decode, 1);
  config.models.push_back({.name = options.model,
                           .source = {model_dir},
                           .fleet = {.workers = {prefill.config, decode.config}}});

  const server::Server server(config);
  const TimePoint deadline = Clock::now() + std::chrono::seconds(60);
  while (!server.ready()) {
    if (Clock::now() > deadline)
      throw Failure({ErrorKind::unavailable, "the workers did not come up"});
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  // A simulated reply is no text that a next turn could repeat.
  if (!simulated) show_conversation(server, options.model);
  wait_for_stop_signal([&] { print_welcome(server, options.model, simulated); });
}

}  // namespace baton::cli
