#include "baton/engines/adapter.h"

#include "baton/base/text.h"

#include "facts.h"
#include "replies.h"
#include "requests.h"
#include "sglang/sglang.h"
#include "trtllm/trtllm.h"
#include "vllm/vllm.h"

namespace baton::engines {

namespace {

template <class... Engines>
std::span<const Adapter* const> adapters_of() {
  static const std::tuple<Engines...> adapters;
  static const std::array<const Adapter*, sizeof...(Engines)> list{&std::get<Engines>(adapters)...};
  return list;
}

}  // namespace

std::span<const Adapter* const> Adapter::all() {
  return adapters_of<Sglang, Vllm, Trtllm>();
}

std::vector<std::string_view> Adapter::names() {
  std::vector<std::string_view> names;
  for (const Adapter* adapter : all()) names.push_back(adapter->traits.name);
  return names;
}

const Adapter& Adapter::named(std::string_view name) {
  return *all()[from_name<std::size_t>(names(), name)];
}

bool Adapter::recognises(Json answer) const {
  return std::ranges::any_of(answer["data"].items(), [&](Json model) {
    return model["owned_by"].string() == traits.owner;
  });
}

bool Adapter::honours(std::string_view field, bool is_chat) const {
  return std::ranges::count(traits.fields, field) > 0 ||
         std::ranges::count(is_chat ? traits.chat_fields : traits.completion_fields, field) > 0;
}

Call Adapter::write_call(const Leg& leg) const {
  const Job& job = leg.job;
  if (job.task == generation::Task::generate) return write_generation(leg);
  const generation::PoolingOptions& options = *job.pooling;
  const bool embeds = job.task == generation::Task::embed;
  Call call{.path = embeds ? "/v1/embeddings" : "/v1/rerank", .streams = false};
  JsonWriter json(call.fields);
  json.field("model", job.adapter.empty() ? leg.worker.model_name : job.adapter);
  json.field_if_set("add_special_tokens", options.add_special_tokens);
  if (embeds) {
    json.field("encoding_format", options.wants_base64 ? "base64" : "float");
    json.field_if_set("dimensions", options.dimensions);
  } else {
    insert_value(json.field("return_documents", false).key("query"), call, options.query);
  }
  add_pooling_fields(leg, json, call);
  end_with_prompt(json, call, embeds ? "input" : "documents", job.client_prompt);
  return call;
}

std::unique_ptr<LegReader> Adapter::make_reader(const Leg& leg) const {
  if (leg.job.task == generation::Task::generate) return make_generation_reader(leg);
  return make_pooling_reader(leg);
}

IdUse Adapter::id_use(const Job& job, const WorkerFacts& facts) const {
  return engine_must_render(job) ? IdUse::unknown : facts.dialect.id_use;
}

WorkerFacts Adapter::presume_facts(const WorkerClaims& claims,
                                   std::string_view /*model_type*/) const {
  WorkerFacts facts;
  apply_claims(claims, facts);
  return facts;
}

}  // namespace baton::engines
