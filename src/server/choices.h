#pragma once

#include <list>

#include "choice.h"

namespace baton::server {

// A request's choices, which run side by side. The first failure ends them all.
class Choices {
 public:
  Choices(Context& context, const std::shared_ptr<const PreparedRequest>& request,
          ReplySender& sender, RequestRecord& record)
      : samples_(request->samples),
        sender_(sender),
        keep_alive_(context.config.timeouts.keep_alive) {
    while (all_.size() < request->runs()) {
      all_.emplace_back(context, request, all_.size(), sender, record);
    }
  }

  net::Task<Result<>> run() {
    running_ = all_.size();
    for (Choice& choice : all_) net::EventLoop::current().spawn(run_one(choice));
    while (!co_await all_ended_.wait_for(keep_alive_)) co_await sender_.keep_alive();
    co_return outcome_;
  }

  void cancel() {
    for (Choice& choice : all_) choice.cancel();
  }

  // A prompt counts once, however many samples it has.
  generation::Usage usage() const {
    generation::Usage sum;
    for (std::size_t index = 0; const Choice& choice : all_) {
      const generation::Usage& own = choice.usage();
      sum.completion_tokens += own.completion_tokens;
      sum.reasoning_tokens += own.reasoning_tokens;
      if (index++ % samples_ != 0) continue;
      sum.prompt_tokens += own.prompt_tokens;
      sum.cached_tokens += own.cached_tokens;
    }
    return sum;
  }

 private:
  // Nothing may be thrown past this, since the others still use the request.
  net::Task<> run_one(Choice& choice) {
    Result<> outcome;
    try {
      outcome = co_await choice.run();
    } catch (const std::exception& exception) {
      outcome = std::unexpected(error_of(exception));
    }
    if (!outcome && outcome_) {
      outcome_ = std::move(outcome);
      cancel();
    }
    if (--running_ == 0) all_ended_.notify();
  }

  std::size_t samples_;
  ReplySender& sender_;
  Duration keep_alive_;
  std::list<Choice> all_;
  std::size_t running_ = 0;
  net::Wakeup all_ended_;
  Result<> outcome_;
};

}  // namespace baton::server
