#pragma once

#include "baton/chat/reply_reader.h"

#include "legs.h"
#include "reply_sender.h"
#include "request_record.h"

namespace baton::server {

// One sample of one prompt, from its routing to its last token, over as many attempts as it takes.
// A request has several if it gives `n` or a batch of prompts, and each goes its own way.
class Choice {
 public:
  Choice(Context& context, std::shared_ptr<const PreparedRequest> request, std::size_t index,
         ReplySender& sender, RequestRecord& record, net::Wakeup& first_output);

  net::Task<Result<>> run();
  void cancel();

  const generation::Usage& usage() const { return usage_; }

 private:
  net::Task<bool> take_slots(TimePoint deadline);
  net::Task<Result<>> attempt(TimePoint deadline);
  net::Task<Result<>> wait_out_suspicion();
  net::Task<Result<>> route(TimePoint deadline);
  routing::WorkerSet workers_of(const routing::Route& route) const;
  bool admits(const fleet::Target& target);
  void start_legs(fleet::Assignment assignment);
  void note_progress();
  bool cut_at_limit(engines::Output& output) const;
  net::Task<Result<>> relay_tokens();
  net::Task<Result<>> relay_passthrough();
  net::Task<Result<>> pass_on(std::vector<std::string> relayed, bool complete);

  // Readies the next attempt, if there is to be one.
  net::Task<bool> recover(const Error& error);
  bool can_resume() const;

  Context& context_;
  std::shared_ptr<const PreparedRequest> request_;
  std::size_t index_;
  const PreparedPrompt& original_;
  ReplySender& sender_;
  RequestRecord& record_;
  generation::Usage usage_;
  bool cancelled_ = false;
  net::Wakeup& first_output_;
  net::Wakeup pause_;
  // All but a request's first choice are bulk.
  net::Gate::Pass decode_slot_{request_->model.decode_slots, request_->tenant, index_ > 0};
  net::Gate::Pass slot_{context_.commons.slots, request_->tenant, index_ > 0};
  fleet::Wait wait_;

  // Of the present attempt.
  std::shared_ptr<const PreparedPrompt> prompt_{request_, &original_};
  routing::WorkerSet allowed_ = original_.routing.allowed;
  std::size_t output_room_ = 0;
  std::size_t tokens_seen_ = 0;
  std::optional<Quarantine::Attempt> standing_;
  std::optional<Legs> legs_;

  // What outlasts an attempt.
  std::optional<chat::ReplyReader> reader_;
  std::vector<TokenId> output_;
  std::optional<TimePoint> last_output_;
  bool is_tainted_ = false;
  bool has_shown_output_ = false;
  Recovery recovery_{context_.config.retries.attempts};
  Blame blame_{request_->fingerprint};
};

}  // namespace baton::server
