#pragma once

#include "legs.h"
#include "reply_sender.h"
#include "request_record.h"

namespace baton::server {

// One sample of one prompt, from its routing to its last token. A request has several if it gives
// `n` or a batch of prompts, and each is routed and handed off on its own.
class Choice {
 public:
  Choice(Context& context, std::shared_ptr<const PreparedRequest> request, std::size_t index,
         ReplySender& sender, RequestRecord& record);

  net::Task<Result<>> run();
  void cancel();

  const generation::Usage& usage() const { return usage_; }

 private:
  net::Task<Result<>> route();
  net::Task<> await_progress();
  net::Task<Result<>> relay_tokens();
  net::Task<Result<>> relay_passthrough();
  net::Task<Result<>> pass_on(std::vector<std::string> relayed, bool complete);

  Context& context_;
  std::shared_ptr<const PreparedRequest> request_;
  std::size_t index_;
  const PreparedPrompt& prompt_;
  ReplySender& sender_;
  RequestRecord& record_;
  generation::Usage usage_;
  bool cancelled_ = false;
  fleet::Wait wait_;
  std::optional<Legs> legs_;
};

}  // namespace baton::server
