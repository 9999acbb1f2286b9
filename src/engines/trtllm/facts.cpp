#include "facts.h"

#include "trtllm/trtllm.h"

namespace baton::engines {
namespace {

constexpr std::string_view kTrtllmVersionPath = "/version";
constexpr std::string_view kTrtllmInfoPath = "/server_info";
constexpr std::size_t kDefaultBlockSize = 32;

void note_lacks(const WorkerClaims& claims, std::string_view model_type, WorkerFacts& facts) {
  auto& lacks = facts.lacks;
  // Both of these go by passthrough instead.
  lacks[Feature::token_logprobs] = "TensorRT-LLM names no token ids in its logprobs";
  lacks[Feature::token_salt] = "TensorRT-LLM takes a salt only on its chat route";
  lacks[Feature::images] = "TensorRT-LLM takes images only on its chat route";
  lacks[Feature::rerank] = "TensorRT-LLM has no route for ranking";
  lacks[Feature::truncation] = "TensorRT-LLM would not apply it";
  lacks[Feature::completion_salt] = lacks[Feature::token_salt];

  lacks[Feature::forced_call_on_prefill] =
      "TensorRT-LLM forces a call only in a prompt that it renders, and a hand-off passes on ids";

  if (model_type == "gpt_oss" && !claims.honours_salt) {
    lacks[Feature::chat_salt] =
        "some releases of TensorRT-LLM drop the salt for GPT-OSS, and the operator has not vouched "
        "for this one with honours_salt";
  }
  if (!claims.guided_decoding) {
    lacks[Feature::constraints] =
        "TensorRT-LLM ignores it without a guided_decoding_backend, and the operator has not "
        "vouched for one with guided_decoding";
  }
}

}  // namespace

std::span<const Probe> Trtllm::probes() const {
  static const auto probes =
      std::to_array<Probe>({{kTrtllmVersionPath, true},
                            {kModelsPath, true},
                            {kTrtllmInfoPath},
                            {traits.tokenize_path, false, "POST", sample_request()}});
  return probes;
}

WorkerFacts Trtllm::read_facts(const Answers& answers, const WorkerClaims& claims,
                               std::string_view model_type) const {
  JsonParser parser;
  WorkerFacts facts;
  facts.version =
      parse_answer(parser, answers, kTrtllmVersionPath)["version"].string().value_or("unknown");
  facts.dialect.takes_transfer_id = !is_before(facts.version, {1, 3, 0});
  read_model_list(answers, facts);
  facts.model.sample_ids = read_sample_ids(answers, traits.tokenize_path);
  facts.adapters = claims.adapters;
  facts.ranks = claims.ranks.value_or(1);
  facts.pinnable = false;

  // The runtime can override the size that it was given, so its own word comes first.
  const auto reported =
      parse_answer(parser, answers, kTrtllmInfoPath)["tokens_per_block"].unsigned_integer();
  facts.event_page_size = reported > 0U ? *reported : claims.block_size.value_or(kDefaultBlockSize);
  facts.layout = {.engine = "trtllm",
                  .kv_type = claims.kv_type.value_or("auto"),
                  .page_size = facts.event_page_size};
  facts.has_prefix_cache = true;
  // No release names the adapter in its events, and only newer ones name the salt.
  facts.events_show_salt = false;

  note_lacks(claims, model_type, facts);
  apply_claims(claims, facts);
  return facts;
}

}  // namespace baton::engines
