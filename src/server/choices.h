#pragma once

#include <list>

#include "choice.h"

namespace baton::server {

// A request's choices, which run side by side. The first failure ends them all.
//
// The first goes alone until it has given output. So a request that kills a worker kills only one,
// and the others find their prompt in the cache.
class Choices {
 public:
  Choices(Context& context, const std::shared_ptr<const PreparedRequest>& request,
          ReplySender& sender, RequestRecord& record);

  // It does not throw or return while any choice still runs, since those use this object.
  net::Task<Result<>> run();
  void cancel();

  // A prompt counts once, however many samples it has.
  generation::Usage usage() const;

 private:
  void start_up_to(std::size_t count);
  net::Task<> run_one(Choice& choice);
  void fail_all(Error error);

  const PreparedRequest& request_;
  ReplySender& sender_;
  const RequestRecord& record_;
  Duration keep_alive_;
  net::Wakeup changed_;
  std::list<Choice> all_;
  std::size_t started_ = 0;
  std::size_t running_ = 0;
  Result<> outcome_;
};

}  // namespace baton::server
