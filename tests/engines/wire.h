#pragma once

#include <nlohmann/json.hpp>

#include "baton/engines/adapter.h"

namespace baton::engines {

using Node = nlohmann::json;

// One leg of a three-token prompt, for a test to alter.
struct Wire {
  explicit Wire(std::string_view engine) : adapter(Adapter::named(engine)) {}

  Node body() const {
    const Call call = adapter.write_call(leg);
    std::string text;
    for (const std::string_view part : call.body(job)) text += part;
    return Node::parse(text);
  }

  std::unique_ptr<LegReader> reader() const { return adapter.make_reader(leg); }

  const Adapter& adapter;
  Job job{.prompt_tokens = 3, .ids = PromptIds({1, 2, 3})};
  WorkerFacts facts;
  AttemptFacts attempt{.output_room = 50, .prefill = &facts};
  Leg leg{job, attempt, facts};
};

}  // namespace baton::engines
