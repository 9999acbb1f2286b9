#include "pod_watch.h"

#include "baton/base/text.h"

namespace baton::fleet::kubernetes {
namespace {

// Returns whether that changes anything.
bool put_pod(Pods& pods, Pod pod) {
  if (pods.size() >= PodWatch::kMaxPods && !pods.contains(pod.uid))
    throw_invalid("over {} pods match", PodWatch::kMaxPods);
  Pod& known = pods[pod.uid];
  if (known == pod) return false;
  known = std::move(pod);
  return true;
}

}  // namespace

void PodWatch::select(std::string selector) {
  selector_ = std::move(selector);
  list_again();
}

void PodWatch::list_again() {
  version_.clear();
  next_page_.clear();
  listed_so_far_.clear();
}

ApiRequest PodWatch::begin_request(TimePoint now) {
  unfinished_line_.clear();
  if (!version_.empty() && now - listed_at_ >= kListInterval) list_again();
  if (version_.empty()) return {ApiRequest::Kind::list_pods, selector_, next_page_};
  return {ApiRequest::Kind::watch_pods, selector_, version_};
}

void PodWatch::take_page(std::string_view body, TimePoint now) {
  JsonParser parser;
  const Json page = value_or_throw(parser.parse(body));
  // Some other answer must not pass for a list with no pods.
  const Json items = page["items"];
  if (!items.is_array() && items.type() != Json::Type::null) throw_invalid("a list has no items");
  std::string version = read_version(page);
  for (const Json item : items.items()) put_pod(listed_so_far_, read_pod(item));
  const std::string_view next = page["metadata"]["continue"].string().value_or("");
  if (!next.empty() && next == next_page_) throw_invalid("a list gives the same page again");
  next_page_ = next;
  if (!next_page_.empty()) return;
  pods_ = std::exchange(listed_so_far_, {});
  version_ = std::move(version);
  listed_at_ = now;
  has_news_ = true;
}

std::optional<std::string> PodWatch::take_events(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::size_t end = bytes.find('\n');
    unfinished_line_ += bytes.substr(0, end);
    if (unfinished_line_.size() > kMaxEventBytes)
      throw_invalid("an event is over {} bytes", kMaxEventBytes);
    if (end == std::string_view::npos) break;
    bytes.remove_prefix(end + 1);
    const std::string line = std::exchange(unfinished_line_, {});
    if (trimmed(line).empty()) continue;
    if (auto error = take_event(line)) return error;
  }
  return std::nullopt;
}

std::optional<std::string> PodWatch::take_event(std::string_view line) {
  const Json event = value_or_throw(event_parser_.parse(line));
  const std::string_view type = event["type"].string().value_or("");
  const Json object = event["object"];
  if (type == "ERROR") return object.text();
  std::string version = read_version(object);
  if (type == "ADDED" || type == "MODIFIED") {
    if (put_pod(pods_, read_pod(object))) has_news_ = true;
  } else if (type == "DELETED") {
    if (pods_.erase(read_pod(object).uid) > 0) has_news_ = true;
  } else if (type != "BOOKMARK") {
    throw_invalid("an event has the unknown type '{}'", excerpt(type));
  }
  version_ = std::move(version);
  refusals_ = 0;
  return std::nullopt;
}

Duration PodWatch::take_refusal(const Refusal& refusal) {
  using namespace std::chrono_literals;
  list_again();
  // Calling a server that is away costs it nothing, and the pods may be changing meanwhile.
  const Duration longest = refusal.status == 0 ? 1s : 5s;
  // A server that is starting may refuse once or twice, which must not cost the longest wait.
  if (std::exchange(last_status_, refusal.status) != refusal.status) refusals_ = 0;
  refusals_ = std::min(refusals_ + 1, 8);
  return std::min<Duration>(50ms * (1 << refusals_), longest);
}

}  // namespace baton::fleet::kubernetes
