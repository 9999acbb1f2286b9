#include "baton/config/config.h"

#include <fstream>

#include <gtest/gtest.h>

#include "baton/base/cgroup.h"

#include "support/temp_dir.h"

namespace baton::config {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kMinimal = R"(models:
  - name: m
    path: org/model
    workers:
      - {url: "http://a:1", engine: sglang, role: prefill}
      - {url: "http://b:2", engine: sglang, role: decode}
)";

class ConfigFile : public testing::Test {
 protected:
  Result<Config> load(std::string_view text) {
    return Config::load(folder.write("baton.yaml", text));
  }

  // The error for the minimal file with one change, from the file's own name on.
  std::string error_with(std::string_view old_text, std::string_view new_text) {
    std::string text(kMinimal);
    const auto config = load(text.replace(text.find(old_text), old_text.size(), new_text));
    return config ? "no error" : config.error().message.substr(folder.path().string().size() + 1);
  }

  test::TempDir folder;
};

TEST_F(ConfigFile, TheMinimalFileGetsTheDefaults) {
  const Config config = *load(kMinimal);
  EXPECT_EQ(config.listen.to_string(), "127.0.0.1:8000");
  EXPECT_EQ(config.admin_listen.to_string(), "127.0.0.1:8001");
  EXPECT_EQ(config.models.at(0).fleet.routing.policy, routing::Policy::predictive);
  EXPECT_EQ(config.models.at(0).fleet.workers.at(1).url(), "http://b:2");
}

TEST_F(ConfigFile, AnEntryForPodsHasASelectorWithPortsOrAPool) {
  const auto with = [&](std::string_view entry) {
    return error_with(R"(url: "http://a:1")", entry);
  };
  EXPECT_EQ(with("kubernetes: {namespace: llm, selector: 'a=b,c', port: 1}"), "no error");
  EXPECT_EQ(with("kubernetes: {pool: qwen3}"), "no error");
  for (const auto& [entry, cause] : std::map<std::string_view, std::string_view>{
           {"kubernetes: {port: 1}", "give either selector or pool"},
           {"kubernetes: {selector: a=b}", "give either port or ports"},
           {"kubernetes: {selector: {a: b}, port: 1}", "expected a label selector as text"},
           {"kubernetes: {selector: a=b, ports: [1, 1]}", "listed twice"},
           {"kubernetes: {pool: p, port: 1}", "targetPorts are used instead"},
           {"kubernetes: {pool: p, namespace: a/b}", "expected a Kubernetes name"},
           {"kubernetes: {pool: p}, url: 'a:1'", "url: cannot go with kubernetes"}})
    EXPECT_TRUE(with(entry).contains(cause)) << with(entry);
}

TEST_F(ConfigFile, TheExampleSpellsOutTheDefaults) {
  const Config example = *Config::load(BATON_SOURCE_DIR "/configs/baton.yaml");
  const Config defaults;
  EXPECT_EQ(example.listen, defaults.listen);
  EXPECT_EQ(example.http.max_body_bytes, defaults.http.max_body_bytes);
  EXPECT_EQ(example.http.idle_timeout, defaults.http.idle_timeout);
  EXPECT_EQ(example.http.stall_timeout, defaults.http.stall_timeout);
  EXPECT_EQ(example.models.at(0).prompts.cache_bytes, chat::PromptOptions().cache_bytes);
  EXPECT_EQ(example.http.max_bytes_in_flight,
            std::min(defaults.http.max_bytes_in_flight,
                     CgroupLimits::own().memory_bytes.value_or(SIZE_MAX) / 4));
  EXPECT_EQ(example.capacity.concurrency, defaults.capacity.concurrency);
  EXPECT_EQ(example.capacity.queue, defaults.capacity.queue);
  EXPECT_EQ(example.retries.attempts, defaults.retries.attempts);
  EXPECT_EQ(example.retries.budget, defaults.retries.budget);
  EXPECT_EQ(example.timeouts.probe, defaults.timeouts.probe);
  EXPECT_EQ(example.timeouts.queue, defaults.timeouts.queue);
  EXPECT_EQ(example.timeouts.keep_alive, defaults.timeouts.keep_alive);
  EXPECT_EQ(example.timeouts.connect, defaults.timeouts.connect);
  EXPECT_EQ(example.timeouts.first_token, defaults.timeouts.first_token);
  EXPECT_EQ(example.timeouts.between_tokens, defaults.timeouts.between_tokens);
}

TEST_F(ConfigFile, SettingsAreRead) {
  const Config config = *load(std::string(kMinimal) + R"(
    revision: v1
    routing: {policy: least_load}
listen: "[::]:80"
limits: {body: 1MiB}
timeouts: {between_tokens: 2s}
)");
  EXPECT_EQ(config.listen, (net::Address{"::", 80}));
  EXPECT_EQ(config.http.max_body_bytes, 1U << 20);
  EXPECT_EQ(config.timeouts.between_tokens, 2s);
  EXPECT_EQ(config.models.at(0).source.revision, "v1");
  EXPECT_EQ(config.models.at(0).fleet.routing.policy, routing::Policy::least_load);
}

TEST_F(ConfigFile, AFolderIsRelativeToTheFile) {
  std::filesystem::create_directories(folder.path() / "org/model");
  EXPECT_EQ(load(kMinimal)->models.at(0).source.path, folder.path() / "org/model");
}

TEST_F(ConfigFile, AnErrorNamesFileLineAndWhatIsAllowed) {
  EXPECT_EQ(error_with("path:", "pth:"),
            "baton.yaml:3: models[0]: unknown key 'pth'; allowed: name, aliases, path, revision, "
            "prompt_format, "
            "chat_template, allow_control_tokens, allow_media_urls, tokenizer_cache, tool_format, "
            "reasoning_format, reasoning_field, mode, routing, targets, workers, task, "
            "client_tokenizer, max_image_pixels");
  EXPECT_EQ(error_with("role: decode", "role: decoder"),
            "baton.yaml:6: models[0].workers[1].role: expected one of prefill, decode, both, found "
            "'decoder'");
  EXPECT_EQ(error_with("http://a:1", "http://a:1/v1"),
            "baton.yaml:5: models[0].workers[0].url: expected http://HOST:PORT with no path, found "
            "'http://a:1/v1'");
  EXPECT_EQ(error_with("engine: sglang, ", ""),
            "baton.yaml:5: models[0].workers[0]: the key 'engine' is required");
  EXPECT_EQ(error_with("models:", "listen: 8000\nmodels:"),
            "baton.yaml:1: listen: expected HOST:PORT with a port up to 65535, found '8000'");
  EXPECT_TRUE(error_with("name: m", "name: [m").starts_with("baton.yaml:3: invalid YAML: "));
}

TEST_F(ConfigFile, AFleetThatCouldNeverServeIsRefused) {
  EXPECT_TRUE(error_with("role: decode", "role: prefill")
                  .starts_with("baton.yaml:4: models[0].workers: prefill and decode"));
  EXPECT_EQ(error_with("b:2", "a:1/"),
            "baton.yaml:6: models[0].workers[1]: http://a:1 is listed twice");
  EXPECT_TRUE(error_with("org/model", "../nowhere")
                  .starts_with("baton.yaml:3: models[0].path: expected a folder"));
}

TEST_F(ConfigFile, ASettingForAnotherEngineIsRefused) {
  EXPECT_EQ(error_with("role: decode", "role: decode, honours_salt: true"),
            "baton.yaml:6: models[0].workers[1].honours_salt: applies only to engine: trtllm");
}

TEST_F(ConfigFile, AKeyFileThatHoldsMoreThanAKeyIsRefusedUnquoted) {
  std::ofstream(folder.path() / "key") << "secret\r\nX-Injected: 1\n";
  const std::string error = error_with("role: decode", "role: decode, api_key_file: key");
  EXPECT_TRUE(
      error.ends_with("line 2 of the file must hold just the key, in plain ASCII with no space"));
  EXPECT_FALSE(error.contains("secret"));
}

TEST_F(ConfigFile, AKeyFileMayBeSavedOnWindowsAndHoldSeveralKeys) {
  folder.write("a",
               "\xef\xbb\xbf"
               "old \r\n\r\n# since May\r\nnew");
  const Config config = *load(std::string(kMinimal) + "tenants: [{name: a, key_file: a}]");
  EXPECT_EQ(config.tenants.at(0).keys, (std::vector<std::string>{"old", "new"}));
}

TEST_F(ConfigFile, AccessThatWouldNotBeWhatItSeemsIsRefused) {
  folder.write("key", "secret");
  folder.write("empty", "\n");
  for (const auto& [setting, problem] : std::vector<std::pair<std::string, std::string>>{
           {"admin_listen: 0.0.0.0:1", "unless admin_key_file is set"},
           {"tenants: []", "at least one"},
           {"tenants: [{name: a, key_file: empty}]", "holds no key"},
           {"tenants: [{name: 'a b', key_file: key}]", "letters, digits"},
           {"tenants: [{name: a, key_file: key}, {name: b, key_file: key}]", "belongs to 'a' too"},
           {"admin_key_file: key\ntenants: [{name: a, key_file: key}]", "the admin port's too"},
           {"tls: {certificate_file: key, key_file: key}", "cannot read a PEM certificate"}}) {
    const std::string error = error_with("models:", setting + "\nmodels:");
    EXPECT_TRUE(error.contains(problem) && !error.contains("secret")) << error;
  }
  EXPECT_TRUE(error_with("role: decode", "role: decode, ca_file: key").ends_with("https://"));
}

TEST_F(ConfigFile, AMissingFileIsNamed) {
  EXPECT_TRUE(Config::load(folder.path() / "no.yaml")
                  .error()
                  .message.ends_with("no.yaml: No such file or directory"));
}

}  // namespace
}  // namespace baton::config
