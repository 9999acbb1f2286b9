#include "baton/base/budget.h"
#include "baton/request/prepare.h"

#include "job_terms.h"

namespace baton::request {
namespace {

// A part is worth a call of its own from the first of these on, and fills an engine's batch at the
// second.
constexpr std::size_t kLeastPartTokens = 1024;
constexpr std::size_t kMostPartTokens = 8192;
constexpr std::size_t kMostPartInputs = 128;
// What an engine may add to an input beyond our count, or keep free of its context.
constexpr std::size_t kEmbeddingMargin = 16;
constexpr std::size_t kRerankMargin = 128;
// A rank computes one part while the next is on its way.
constexpr std::size_t kPartsPerRank = 2;

class BatchPreparation {
 public:
  BatchPreparation(const models::NamedModel& named, const Caller& caller, const JsonFields& body)
      : model_(named.model),
        caller_(caller),
        request_(api::read_pooling_request(model_.settings.task, body, model_.text,
                                           model_.client_tokenizer.get())),
        common_{
            begin_job(model_, caller, {named.adapter, request_.cache_salt, request_.priority})} {}

  PreparedBatch run() && {
    common_.job.pooling = std::make_shared<generation::PoolingOptions>(std::move(request_.options));
    select_workers();
    PreparedBatch batch{.model = model_, .inputs = request_.inputs.size()};
    for (std::size_t input = 0; input < batch.inputs; ++input)
      batch.tokens += fit_to_context(input);

    const std::size_t part_tokens =
        std::clamp((batch.tokens + ranks_ - 1) / ranks_, kLeastPartTokens, kMostPartTokens);
    for (std::size_t first = 0; first < batch.inputs;) {
      const auto inputs = next_part(std::span(request_.inputs).subspan(first), part_tokens);
      batch.parts.push_back({first, make_work(inputs)});
      first += inputs.size();
    }
    batch.parts_at_once = std::min(
        {batch.parts.size(), kPartsPerRank * ranks_, caller_.tenant.settings.limits.concurrency});
    batch.terms = std::move(request_.terms);
    return batch;
  }

 private:
  // All parts go to one engine, since two need not give scores or vectors on one scale.
  void select_workers() {
    routing::WorkerSet& allowed = common_.routing.allowed;
    allowed = value_or_throw(roster_->select(common_.job)).workers;
    const auto is_usable = [&](std::size_t id) { return allowed[id] && roster_->specs[id].up; };
    std::vector<std::size_t> usable;
    for (std::size_t id = 0; id < allowed.size(); ++id) {
      if (is_usable(id)) usable.push_back(id);
    }
    // Routing says why there is none.
    if (usable.empty()) return;

    const auto* engine = roster_->workers[usable[random_u64() % usable.size()]]->config.engine;
    ranks_ = largest_context_ = 0;
    for (std::size_t id = 0; id < allowed.size(); ++id) {
      allowed[id] = allowed[id] && roster_->workers[id]->config.engine == engine;
      if (!is_usable(id)) continue;
      const routing::WorkerSpec& spec = roster_->specs[id];
      ranks_ += spec.ranks;
      smallest_context_ = std::min(smallest_context_, spec.context_tokens);
      largest_context_ = std::max(largest_context_, spec.context_tokens);
    }
    if (std::ranges::count(allowed, false) == 0) allowed.clear();
  }

  // Returns its tokens.
  std::size_t fit_to_context(std::size_t index) {
    std::size_t& tokens = request_.inputs[index].tokens;
    if (const auto cut = common_.job.pooling->truncate_prompt_tokens)
      tokens = std::min(
          {tokens, largest_context_, *cut > 0 ? static_cast<std::size_t>(*cut) : SIZE_MAX});
    if (tokens <= largest_context_ || !model_.text.can_tokenize())
      return tokens = std::clamp<std::size_t>(tokens, 1, largest_context_);
    const std::string field = request_.terms.field_of(index);
    throw Failure({ErrorKind::invalid,
                   fmt::format("this model's maximum context length is {} tokens and '{}' is too "
                               "long: it has {} tokens{}",
                               largest_context_, field, tokens,
                               common_.job.pooling->query.empty() ? "" : " with the query"),
                   field, "context_length_exceeded"});
  }

  // An engine does not say which input is too long. So one that may be is a part of its own.
  bool may_be_too_long(const api::PoolingInput& input) const {
    const bool embeds = common_.job.task == generation::Task::embed;
    return !common_.job.pooling->truncate_prompt_tokens &&
           input.most_tokens + (embeds ? kEmbeddingMargin : kRerankMargin) > smallest_context_;
  }

  std::span<const api::PoolingInput> next_part(std::span<const api::PoolingInput> rest,
                                               std::size_t part_tokens) const {
    std::size_t count = 1;
    for (std::size_t tokens = rest[0].tokens;
         count < std::min(rest.size(), kMostPartInputs) && tokens < part_tokens &&
         !may_be_too_long(rest[0]) && !may_be_too_long(rest[count]);
         ++count)
      tokens += rest[count].tokens;
    return rest.first(count);
  }

  std::shared_ptr<const dispatch::Work> make_work(std::span<const api::PoolingInput> inputs) const {
    auto work = std::make_shared<dispatch::Work>(common_);
    engines::Job& job = work->job;
    job.choices = inputs.size();
    JsonWriter json(job.client_prompt);
    json.begin_array();
    std::size_t longest = 0;
    for (const api::PoolingInput& input : inputs) {
      json.raw(input.json);
      job.prompt_tokens += input.tokens;
      longest = std::max(longest, input.tokens);
    }
    json.end_array();
    // Each part is sent the query.
    Budget::spend_on_bytes(job.pooling->query.size() + job.pooling->instruction.size());

    routing::Request& routing = work->routing;
    routing.prompt = std::make_shared<routing::PromptBlocks>(job.prompt_tokens);
    // Routing leaves room for one token of output, and here an input may have that too.
    routing.longest_input = longest - 1;
    routing.priority = job.priority;
    routing.tenant = caller_.share;
    return work;
  }

  models::ServedModel& model_;
  const std::shared_ptr<const fleet::Roster> roster_ = model_.fleet.roster();
  const Caller& caller_;
  api::PoolingRequest request_;
  dispatch::Work common_;  // to all of the parts
  // Of the workers that are up and can serve it.
  std::size_t ranks_ = 1;
  std::size_t smallest_context_ = SIZE_MAX;
  std::size_t largest_context_ = SIZE_MAX;
};

}  // namespace

PreparedBatch prepare_batch(const models::NamedModel& named, const Caller& caller,
                            generation::Task task, const JsonFields& body) {
  named.model.require_task(task);
  return BatchPreparation(named, caller, body).run();
}

}  // namespace baton::request
