#include "baton/base/log.h"
#include "baton/server/server.h"

#include "command_line.h"
#include "demo.h"
#include "process.h"
#include "text_commands.h"

namespace baton::cli {
namespace {

void add_serve(CLI::App& app) {
  const auto path = std::make_shared<std::string>();
  CLI::App* command = app.add_subcommand("serve", "Run the router");
  command->add_option("--config", *path, "The YAML file")->required()->type_name("FILE");
  command->callback([path] {
    const server::Server server(value_or_throw(server::Config::load(*path)));
    wait_for_stop_signal([&] {
      log::info("listening on {}, admin on {}", server.address().to_url("http"),
                server.admin_address().to_url("http"));
    });
  });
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
                   "llama runs the weights, sim only takes their time [llama, if present]")
      ->check(CLI::IsMember({"llama", "sim"}));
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

}  // namespace
}  // namespace baton::cli

int main(int argc, char** argv) {
  using namespace baton::cli;
  return run_main([&] {
    CLI::App app("A KV-aware router for disaggregated LLM fleets", "baton");
    app.require_subcommand(1);
    add_serve(app);
    add_demo(app);
    add_tokenize(app);
    add_render(app);
    return parse_and_run(app, argc, argv);
  });
}
