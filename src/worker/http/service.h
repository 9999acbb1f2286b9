#pragma once

#include <deque>
#include <map>
#include <unordered_map>

#include "baton/net/http_exchange.h"
#include "baton/net/wakeup.h"

#include "frames.h"
#include "rank.h"

namespace baton::worker {

// Serves /generate and /abort_request: passes requests to the ranks, and their updates back to the
// clients. Used only on the worker's event loop.
class GenerateService {
 public:
  GenerateService(const Options& options, const Settings& settings, const ModelText& text,
                  std::deque<Rank>& ranks, TransferEnds& transfers)
      : options_(options), settings_(settings), text_(text), ranks_(ranks), transfers_(transfers) {}

  net::Task<> generate(net::HttpExchange& http);
  net::Task<> abort(net::HttpExchange& http);
  void deliver(const std::vector<Update>& updates);

 private:
  // A request that a rank has. It is aborted if this goes first.
  class Running {
   public:
    Running(GenerateService& service, Reply::Heading heading, Request request);
    Running(const Running&) = delete;
    Running& operator=(const Running&) = delete;
    ~Running();

    void abort() const;

    Reply reply;
    net::Wakeup changed;

   private:
    GenerateService& service_;
    RequestKey key_;
  };

  // Throws a Failure if the request is refused.
  std::unique_ptr<Running> start(const JsonFields& body, bool stream);

  const Options& options_;
  const Settings& settings_;
  const ModelText& text_;
  std::deque<Rank>& ranks_;
  TransferEnds& transfers_;
  std::unordered_map<RequestKey, Running*> by_key_;
  std::map<std::string, Running*, std::less<>> by_id_;
  RequestKey next_key_ = 0;
};

}  // namespace baton::worker
