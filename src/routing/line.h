#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "baton/routing/decision.h"

namespace baton::routing {

// Requests that wait in the router. The lowest key leaves first, and of equal ones the earliest.
class Line {
 public:
  struct Place {
    RequestId request;
    double key;
    double seconds;  // of prefill
    double new_tokens = 0;
    bool may_slip_ahead = false;
    double tokens_let_by = 0;
  };

  bool empty() const { return places_.empty(); }
  std::span<const Place> places() const { return places_; }

  void add(Place place) {
    if (place.may_slip_ahead) slip_ahead(place);
    places_.insert(std::ranges::upper_bound(places_, place.key, {}, &Place::key), place);
  }

  void remove(RequestId request) {
    places_.erase(std::ranges::find(places_, request, &Place::request));
  }

  struct Position {
    double seconds_ahead = 0;
    std::size_t requests_behind = 0;
  };

  Position position_of(double key) const {
    Position position{.requests_behind = places_.size()};
    for (const Place& place : places_) {
      if (place.key > key) break;
      position.seconds_ahead += place.seconds;
      --position.requests_behind;
    }
    return position;
  }

 private:
  // Even a prompt whose turn has come lets small ones by, up to a quarter of its own length.
  void slip_ahead(Place& small) {
    for (Place& other : places_) {
      if (other.key > small.key) return;
      if (4 * (other.tokens_let_by + small.new_tokens) > other.new_tokens) continue;
      other.tokens_let_by += small.new_tokens;
      small.key = std::nextafter(other.key, -HUGE_VAL);
      return;
    }
  }

  std::vector<Place> places_;
};

}  // namespace baton::routing
