#include "baton/engines/adapter.h"

#include "facts.h"
#include "sglang/sglang.h"
#include "trtllm/trtllm.h"
#include "vllm/vllm.h"

namespace baton::engines {

std::optional<Engine> detect_engine(const Answers& answers) {
  JsonParser parser;
  if (parse_answer(parser, answers, kEngineProbes[0])["max_req_input_len"].is_set())
    return Engine::sglang;
  for (const Json& model : parse_answer(parser, answers, kModelsPath)["data"].items()) {
    if (model["owned_by"].string() == "vllm") return Engine::vllm;
    if (model["owned_by"].string() == "tensorrt_llm") return Engine::trtllm;
  }
  return std::nullopt;
}

WorkerFacts Adapter::presume_facts(const WorkerClaims& claims,
                                   std::string_view /*model_type*/) const {
  WorkerFacts facts;
  apply_claims(claims, facts);
  return facts;
}

const Adapter& Adapter::of(Engine engine) {
  static const Sglang sglang;
  static const Vllm vllm;
  static const Trtllm trtllm;
  static const std::array<const Adapter*, 3> adapters{&sglang, &vllm, &trtllm};
  return *adapters.at(std::to_underlying(engine));
}

}  // namespace baton::engines
