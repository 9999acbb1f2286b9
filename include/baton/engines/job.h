#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "baton/base/prompt_ids.h"
#include "baton/engines/worker_facts.h"
#include "baton/generation/sampling.h"
#include "baton/generation/task.h"

namespace baton::engines {

class Adapter;

// In `tokens` mode an engine sees ids and baton owns all text. In `passthrough` the client's body
// goes to the engine's own OpenAI route.
enum class Mode { tokens, passthrough };

inline constexpr std::array<std::string_view, 2> kModeNames{"tokens", "passthrough"};

// An image of a prompt in tokens mode.
struct Image {
  std::string label;  // from `image_label`
  std::string url;    // a data: URL that needs no escaping in JSON
  std::string field;  // where the request has it
};

// What a request asks of the engines, whichever workers it goes to.
struct Job {
  // That its prompt takes.
  std::size_t bytes() const;

  generation::Task task = generation::Task::generate;
  Mode mode = Mode::tokens;
  bool is_chat = false;
  generation::Sampling sampling;
  std::vector<std::string> stop_strings;
  bool skip_special_tokens = true;
  std::int64_t priority = 0;  // higher runs first
  std::string adapter;        // the name of a LoRA adapter, if there is one
  bool salted = false;        // by the client, or for its tenant
  std::string cache_salt;     // from `engine_salt`

  std::size_t prompt_tokens = 0;  // with its images expanded, as far as we know how
  PromptIds ids;                  // empty if we could not render the whole prompt
  bool scores_prompt = false;     // each of its tokens is to get a logprob
  std::vector<Image> images;
  std::size_t unsized_images = 0;  // of those, which count as one token
  // The output's limit may not fit beside the images, so the engine is told none and we keep to it.
  bool keeps_limit_from_engine = false;

  // For a task other than generating, whose inputs are `client_prompt` and number `choices`.
  std::shared_ptr<const generation::PoolingOptions> pooling;

  // The rest is for passthrough.
  std::string passthrough_cause;                 // the field that tokens mode cannot carry
  std::vector<std::string_view> special_fields;  // those set that not every engine honours
  std::string client_fields;                     // JSON members, each followed by a comma
  std::string client_prompt;                     // of a completion, as JSON
  std::string template_kwargs;                   // the client's chat_template_kwargs, as JSON
  std::optional<bool> opens_reasoning;           // if the prompt has opened or closed it
  std::string reply_id;                          // what the reply is to carry, as is the next
  std::string reply_model;
  std::size_t choices = 1;
  bool stream = false;
  bool include_usage = false;
  bool has_running_usage = false;
};

// The salt that engines are sent and that the index is keyed by. It is the client's own where every
// engine takes that, and otherwise a digest. An adapter always gives a digest, because not all KV
// events name the adapter, and so does a tenant.
std::string engine_salt(std::string_view client_salt, std::string_view adapter,
                        std::string_view tenant = "");

// Why this worker cannot serve the job in its mode, as an error that names the request's field.
std::optional<Error> why_not(const Job& job, const Adapter& engine, Role role,
                             const WorkerFacts& facts);

}  // namespace baton::engines
