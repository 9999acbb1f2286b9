#include "introspection.h"

#include "baton/base/json_writer.h"
#include "baton/base/version.h"

namespace baton::worker {
namespace {

// From here on llama.cpp uses BLAS, whose sums may differ between workers with other --threads.
constexpr std::size_t kBlasTokens = 32;

void write_event_info(JsonWriter& json, const Options& options, std::uint16_t port) {
  json.key("kv_events")
      .begin_object()
      .field("publisher", "zmq")
      .field("endpoint_host", options.listen.host)
      .field("endpoint_port_base", port)
      .field("topic", "")
      .field("block_size", options.page_tokens)
      .field("dp_size", options.ranks)
      .end_object();
  json.field(
      "kv_events_config",
      fmt::format(R"({{"publisher":"zmq","endpoint":"tcp://*:{}","replay_endpoint":"tcp://*:{}"}})",
                  port, port + options.ranks));
}

void write_load(JsonWriter& json, const Settings& settings, std::size_t rank,
                const RankStats& stats) {
  const std::size_t used_tokens = stats.pages.used * settings.page_tokens;
  json.begin_object()
      .field("dp_rank", rank)
      .field("num_running_reqs", stats.running)
      .field("num_waiting_reqs", stats.waiting)
      .field("num_used_tokens", used_tokens)
      .field("num_total_tokens", used_tokens + stats.waiting_tokens)
      .field("max_total_num_tokens", settings.capacity_tokens())
      .field("max_running_requests", settings.max_running)
      .field("token_usage",
             static_cast<double>(stats.pages.used) / static_cast<double>(settings.page_count));
  json.key("baton")
      .begin_object()
      .field("pages_free", stats.pages.free)
      .field("pages_cached", stats.pages.cached)
      .field("pages_used", stats.pages.used)
      .field("pages_total", settings.page_count)
      .field("prompt_tokens_computed", stats.prompt_tokens_computed)
      .field("prompt_tokens_received", stats.prompt_tokens_received)
      .field("prompt_tokens_fetched", stats.prompt_tokens_fetched)
      .field("fetches_failed", stats.fetches_failed)
      .field("tokens_generated", stats.tokens_generated)
      .field("last_transport", stats.last_transport)
      .end_object();
  json.end_object();
}

}  // namespace

std::string write_server_info(const Options& options, const Settings& settings, const Ports& ports,
                              bool takes_handoffs) {
  std::string body;
  JsonWriter json(body);
  json.begin_object()
      .field("version", fmt::format("baton-worker {}", version()))
      .field("model_path", options.model.string())
      .field("disaggregation_mode", settings.role == Role::both ? "null" : to_string(settings.role))
      .field_if_set("disaggregation_bootstrap_port", ports.bootstrap)
      .field("disaggregation_transfer_backend", "baton")
      .field("baton_any_page_size", options.engine == EngineKind::sim)
      .field("baton_computes_prompts", true)
      .field("baton_takes_handoffs", takes_handoffs)
      .field("baton_exact_cache",
             options.engine == EngineKind::sim || settings.page_tokens < kBlasTokens)
      .field("disaggregation_decode_enable_radix_cache", settings.prefix_cache)
      .field("dp_size", options.ranks)
      .field("page_size", settings.page_tokens)
      .field("kv_cache_dtype", settings.kv_type)
      .field("context_length", settings.context_tokens)
      .field("max_req_input_len", settings.max_input_length())
      .field("max_total_num_tokens", settings.capacity_tokens())
      .field("max_running_requests", settings.max_running)
      .field("chunked_prefill_size", settings.chunk_tokens)
      .field("disable_radix_cache", !settings.prefix_cache)
      .field("enable_deterministic_inference", settings.deterministic)
      .field("attention_backend", options.engine == EngineKind::llama ? "llama.cpp" : "sim")
      .field("incremental_streaming_output", options.incremental_output);
  if (ports.events) write_event_info(json, options, *ports.events);
  json.key("kv_hint_sources").begin_array();
  for (std::size_t rank = 0; rank < ports.fetch.size(); ++rank) {
    json.begin_object()
        .field("dp_rank", rank)
        .field("source_control_endpoint", fmt::format("tcp://*:{}", ports.fetch[rank]))
        .end_object();
  }
  json.end_array();
  json.end_object();
  return body;
}

std::string write_model_info(const Options& options, const ModelText& text) {
  std::string body;
  JsonWriter json(body);
  json.begin_object().field("model_path", options.model.string()).field("is_generation", true);
  if (text.tokenizer) json.field("tokenizer_path", options.model.string());
  if (!text.config.model_type.empty()) json.field("model_type", text.config.model_type);
  json.key("architectures").begin_array();
  for (const std::string& name : text.config.architectures) json.value(name);
  json.end_array().end_object();
  return body;
}

std::string write_tokens(const ModelText& text, std::string_view request) {
  // The route is there for a router to compare vocabularies, and it runs on the only I/O thread.
  constexpr std::size_t kMaxBytes = 16 << 10;
  if (!text.tokenizer) throw_invalid("this worker has no tokenizer");
  if (request.size() > kMaxBytes) throw_invalid("the body must be at most {} bytes", kMaxBytes);
  JsonParser parser;
  const JsonFields fields(value_or_throw(parser.parse(request)));
  auto ids = value_or_throw(text.tokenizer->encode(fields.required_string("prompt")));
  if (fields.boolean("add_special_tokens").value_or(true)) text.tokenizer->add_special_tokens(ids);
  std::string body;
  JsonWriter(body).begin_object().field("tokens", ids).field("count", ids.size()).end_object();
  return body;
}

std::string write_loads(const Settings& settings, std::span<const RankStats> ranks) {
  std::string body;
  JsonWriter json(body);
  json.begin_object().field("timestamp", unix_seconds()).key("loads").begin_array();
  for (std::size_t rank = 0; rank < ranks.size(); ++rank)
    write_load(json, settings, rank, ranks[rank]);
  json.end_array().end_object();
  return body;
}

}  // namespace baton::worker
