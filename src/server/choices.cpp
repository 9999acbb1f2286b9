#include "choices.h"

#include <iterator>

namespace baton::server {

Choices::Choices(Context& context, const std::shared_ptr<const PreparedRequest>& request,
                 ReplySender& sender, RequestRecord& record)
    : request_(*request),
      sender_(sender),
      record_(record),
      keep_alive_(context.config.timeouts.keep_alive) {
  while (all_.size() < request->runs())
    all_.emplace_back(context, request, all_.size(), sender, record, changed_);
}

net::Task<Result<>> Choices::run() {
  do {
    try {
      const bool first_has_shown = record_.first_output || (started_ > 0 && running_ == 0);
      if (outcome_) start_up_to(first_has_shown ? all_.size() : 1);
      if (running_ > 0 && !co_await changed_.wait_for(keep_alive_)) co_await sender_.keep_alive();
    } catch (const std::exception& exception) {
      fail_all(error_of(exception));
    }
  } while (running_ > 0 || (outcome_ && started_ < all_.size()));

  for (std::size_t prompt = 0; outcome_ && prompt < request_.prompts.size(); ++prompt)
    request_.model.quarantine.clear(request_.fingerprint_of(prompt));
  co_return std::move(outcome_);
}

void Choices::start_up_to(std::size_t count) {
  if (started_ == count) return;
  for (auto choice = std::next(all_.begin(), static_cast<std::ptrdiff_t>(started_));
       started_ < count; ++choice, ++started_) {
    net::EventLoop::current().spawn(run_one(*choice));
    ++running_;
  }
}

net::Task<> Choices::run_one(Choice& choice) {
  try {
    if (Result<> outcome = co_await choice.run(); !outcome) fail_all(std::move(outcome.error()));
  } catch (const std::exception& exception) {
    fail_all(error_of(exception));
  }
  if (--running_ == 0) changed_.notify();
}

void Choices::fail_all(Error error) {
  if (!outcome_) return;
  outcome_ = std::unexpected(std::move(error));
  cancel();
}

void Choices::cancel() {
  for (Choice& choice : all_) choice.cancel();
}

generation::Usage Choices::usage() const {
  generation::Usage sum;
  for (std::size_t index = 0; const Choice& choice : all_) {
    const generation::Usage& own = choice.usage();
    sum.completion_tokens += own.completion_tokens;
    sum.reasoning_tokens += own.reasoning_tokens;
    if (index++ % request_.samples != 0) continue;
    sum.prompt_tokens += own.prompt_tokens;
    sum.cached_tokens += own.cached_tokens;
  }
  return sum;
}

}  // namespace baton::server
