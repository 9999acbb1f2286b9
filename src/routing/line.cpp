#include "line.h"

#include <algorithm>
#include <cmath>

namespace baton::routing {
namespace {

// Even a prompt that is all cached takes a step of the engine's.
constexpr double kLeastTokensCharged = 32;

// Even a prompt whose turn has come lets small ones by, up to a quarter of its own length.
void slip_ahead(Line::Place& small, std::span<Line::Place> others) {
  for (Line::Place& other : others) {
    if (other.key > small.key) return;
    if (4 * (other.tokens_let_by + small.new_tokens) > other.new_tokens) continue;
    other.tokens_let_by += small.new_tokens;
    small.key = std::nextafter(other.key, -HUGE_VAL);
    return;
  }
}

}  // namespace

std::size_t Line::size() const {
  std::size_t count = 0;
  for (const auto& [tenant, queue] : queues_) count += queue.places.size();
  return count;
}

std::vector<Line::Place> Line::places() const {
  std::vector<Place> all;
  for (const auto& [tenant, queue] : queues_)
    all.insert(all.end(), queue.places.begin(), queue.places.end());
  return all;
}

Line::Position Line::position_of(const Place& place) const {
  Position position;
  double tokens_ahead = 0;
  if (const auto own = queues_.find(place.tenant.id); own != queues_.end()) {
    position.requests_behind = own->second.places.size();
    for (const Place& other : own->second.places) {
      if (other.key > place.key) break;
      position.seconds_ahead += other.seconds;
      tokens_ahead += other.new_tokens;
      --position.requests_behind;
    }
  }
  // Another tenant sends prompts on until its clock has reached the time at which this one starts.
  const double start = clock_.turn_of(place.tenant.id).first + tokens_ahead / place.tenant.weight;
  for (const auto& [tenant, queue] : queues_) {
    if (tenant == place.tenant.id) continue;
    const double tokens = (start - clock_.turn_of(tenant).first) * queue.places[0].tenant.weight;
    position.seconds_ahead += queue.seconds * std::clamp(tokens / (queue.new_tokens + 1), 0.0, 1.0);
  }
  return position;
}

void Line::add(Place place) {
  if (empty()) clock_.settle();
  Queue& queue = queues_[place.tenant.id];
  if (place.may_slip_ahead) slip_ahead(place, queue.places);
  queue.places.insert(std::ranges::upper_bound(queue.places, place.key, {}, &Place::key), place);
  queue.seconds += place.seconds;
  queue.new_tokens += place.new_tokens;
  order_firsts();
}

void Line::remove(RequestId request, std::uint64_t tenant) {
  if (!queues_.contains(tenant)) return;
  Queue& queue = queues_.at(tenant);
  const auto place = std::ranges::find(queue.places, request, &Place::request);
  if (place == queue.places.end()) return;
  queue.seconds -= place->seconds;
  queue.new_tokens -= place->new_tokens;
  queue.places.erase(place);
  if (queue.places.empty()) queues_.erase(tenant);
  order_firsts();
}

void Line::charge(const Place& place) {
  clock_.start(place.tenant.id);
  clock_.charge(place.tenant, std::max(place.new_tokens, kLeastTokensCharged));
  order_firsts();
}

void Line::order_firsts() {
  firsts_.clear();
  for (const auto& [tenant, queue] : queues_) firsts_.push_back(queue.places.data());
  if (firsts_.size() < 2) return;
  std::ranges::sort(firsts_, {}, [this](const Place* first) {
    return std::pair(clock_.turn_of(first->tenant.id), first->key);
  });
  const auto urgent = std::ranges::min_element(
      firsts_, {}, [](const Place* first) { return first->has_priority ? first->key : HUGE_VAL; });
  if ((*urgent)->has_priority && (*urgent)->key < firsts_[0]->key)
    std::rotate(firsts_.begin(), urgent, urgent + 1);
}

}  // namespace baton::routing
