#pragma once

#include "api_request.h"
#include "objects.h"

namespace baton::fleet::kubernetes {

// The state of a list and a watch: which pods there are, and what to ask the server next. It
// touches no socket and reads no clock. Nothing that goes wrong makes it forget a pod.
class PodWatch {
 public:
  // The pods of an earlier selector stay until those of this one are listed.
  void select(std::string selector);
  ApiRequest begin_request(TimePoint now);

  // These take what a request with status 200 gives, and throw a Failure if it makes no sense.
  void take_page(std::string_view body, TimePoint now);
  // Any piece of the stream. Returns the Status object of an ERROR event, which ends the watch.
  std::optional<std::string> take_events(std::string_view bytes);

  // The next request is a list, since the server that comes back may have another history.
  // Returns the longest time to wait before it.
  Duration take_refusal(const Refusal& refusal);

  const Pods& pods() const { return pods_; }
  // Whether a list has ended or a pod has changed since the last call.
  bool take_news() { return std::exchange(has_news_, false); }

  // A watch from a version that the server has not reached is silent, so none is trusted for ever.
  static constexpr auto kListInterval = std::chrono::minutes(5);
  static constexpr std::size_t kMaxEventBytes = 16 << 20;
  static constexpr std::size_t kMaxPods = 100'000;

 private:
  void list_again();
  std::optional<std::string> take_event(std::string_view line);

  std::string selector_;
  Pods pods_;
  Pods listed_so_far_;
  std::string next_page_;
  std::string version_;  // empty until a list has ended
  std::string unfinished_line_;
  TimePoint listed_at_;
  int refusals_ = 0;  // with that status, since the last event
  int last_status_ = 0;
  bool has_news_ = false;
  JsonParser event_parser_;
};

}  // namespace baton::fleet::kubernetes
