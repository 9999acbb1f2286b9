#include "baton/engines/adapter.h"

#include "facts.h"
#include "sglang/sglang.h"
#include "trtllm/trtllm.h"
#include "vllm/vllm.h"

namespace baton::engines {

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
