#include "choices.h"

#include "baton/base/working_set.h"

#include "image_prompt.h"

namespace baton::request {

Choices::Choices(const PreparedRequest& request, reply::Sender& sender, telemetry::Tracker& tracker)
    : request_(request), sender_(sender), tracker_(tracker), observers_{&tracker, this} {
  models::ServedModel& model = request.model;
  was_routed_.resize(request.choices());
  for (std::size_t index = 0; index < request.choices(); ++index) {
    const engines::Job& job = request.prompts[index / request.samples]->job;
    if (job.mode == engines::Mode::tokens) {
      const auto* echo =
          request.echoes.empty() ? nullptr : &request.echoes[index / request.samples];
      sinks_.push_back(std::make_unique<reply::TokenSink>(sender, index, job, model.text,
                                                          request.plan, request.text, echo));
      continue;
    }
    sinks_.push_back(std::make_unique<reply::RelaySink>(
        sender, job, model.text, request.plan, request.text.stop_strings, [&](std::size_t counted) {
          if (request.is_rendered_twice)
            model.rendering.compare(model.settings.name, request.has_tools, job.prompt_tokens,
                                    counted);
        }));
  }
}

net::Task<Result<>> Choices::run(Duration keep_alive) {
  while (phase_ != Phase::ended) {
    try {
      if (outcome_) start_up_to(phase_ == Phase::first_alone ? 1 : sinks_.size());
      if (phase_ != Phase::all_started && (!outcome_ || started_.size() == sinks_.size())) {
        phase_ = Phase::all_started;
        tasks_.close([this] {
          phase_ = Phase::ended;
          changed_.notify();
        });
      }
      if (!co_await changed_.wait_for(keep_alive)) co_await sender_.keep_alive();
    } catch (const std::exception& exception) {
      fail_all(error_of(exception));
    }
  }
  for (std::size_t prompt = 0; outcome_ && prompt < request_.prompts.size(); ++prompt)
    request_.model.backend.shared->quarantine.clear(request_.fingerprint_of(prompt));
  co_return outcome_;
}

void Choices::start_up_to(std::size_t count) {
  for (std::size_t index = started_.size(); index < count; ++index) {
    dispatch::Order order{.work = request_.prompts[index / request_.samples],
                          .request_id = tracker_.record().id,
                          .fingerprint = request_.fingerprint,
                          .prompt_fingerprint = request_.fingerprint_of(index / request_.samples),
                          .received = tracker_.record().received,
                          .index = index,
                          .samples = request_.samples,
                          .choices = sinks_.size()};
    tracker_.add_trace(order);
    // Any further prompt of a batch may be one that kills workers. So it goes where the first went.
    if (index >= request_.samples) order.preferred = first_workers_;
    auto& choice =
        started_.emplace_back(request_.model.backend, std::move(order), *sinks_[index], observers_);
    net::EventLoop::current().spawn(tasks_.hold(), run_one(choice));
  }
}

net::Task<> Choices::run_one(dispatch::Dispatch& choice) {
  try {
    if (Result<> outcome = co_await choice.run(); !outcome) fail_all(std::move(outcome.error()));
  } catch (const std::exception& exception) {
    fail_all(error_of(exception));
  }
  let_others_start();
}

void Choices::on_route(const dispatch::Order& order, const fleet::Assignment& assignment,
                       bool /*is_retry*/) {
  was_routed_[order.index] = true;
  if (order.index > 0 || request_.prompts.size() == 1) return;
  first_workers_.emplace(assignment.roster->specs.size());
  for (const fleet::Target& target : assignment.targets)
    first_workers_->at(target.worker->id) = true;
}

void Choices::on_progress(const dispatch::Order& /*order*/, const dispatch::Progress& progress) {
  WorkingSet::note(*this, request_.with_images);
  if (progress.token_count() > 0) let_others_start();
  if (request_.with_images) learn_of_images(progress);
}

void Choices::learn_of_images(const dispatch::Progress& progress) {
  engines::ImageExpansions& known = request_.model.backend.shared->images;
  const engines::Job& job = request_.prompts[0]->job;
  if (progress.prompt) {
    known.learn(*request_.with_images, progress.prompt->expanded);
    has_learned_ = true;
  }
  // So that the engine is asked next time.
  const bool was_wrong = progress.prompt_tokens.value_or(job.prompt_tokens) != job.prompt_tokens;
  if (was_wrong && !has_learned_ && job.unsized_images == 0) known.forget(*request_.with_images);
}

void Choices::let_others_start() {
  if (phase_ != Phase::first_alone) return;
  phase_ = Phase::first_has_shown;
  changed_.notify();
}

void Choices::fail_all(Error error) {
  if (!outcome_) return;
  name_refused_images(request_.prompts[0]->job, error);
  outcome_ = std::unexpected(std::move(error));
  for (dispatch::Dispatch& choice : started_) choice.cancel();
}

std::vector<chat::Finish> Choices::finishes() const {
  std::vector<chat::Finish> all;
  for (const auto& sink : sinks_) {
    if (sink->finish) all.push_back(*sink->finish);
  }
  return all;
}

generation::Usage Choices::usage() const {
  generation::Usage sum;
  for (std::size_t index = 0; index < sinks_.size(); ++index) {
    const auto& sink = sinks_[index];
    sum.completion_tokens += sink->usage.completion_tokens;
    sum.reasoning_tokens += sink->usage.reasoning_tokens;
    if (index % request_.samples != 0 || (index > 0 && !was_routed_[index])) continue;
    sum.prompt_tokens += sink->usage.prompt_tokens;
    sum.cached_tokens += sink->usage.cached_tokens;
  }
  return sum;
}

}  // namespace baton::request
