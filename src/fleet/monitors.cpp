#include "monitors.h"

#include "baton/base/log.h"

namespace baton::fleet {

void Monitors::follow(const std::vector<Membership::Member>& members) {
  monitoring_.pods = std::ranges::count_if(
      members, [](const Membership::Member& member) { return member.config.pods != nullptr; });
  std::set<routing::WorkerId> taken;
  for (const auto& [worker, is_drained] : members) {
    const routing::WorkerId id = find_place(worker);
    taken.insert(id);
    if (is_drained) {
      take_out(id, Standing::drained);
    } else {
      keep_in_service(id, worker);
    }
  }
  for (routing::WorkerId id = 0; id < places_.size(); ++id) {
    if (!taken.contains(id)) take_out(id, Standing::removed);
  }
}

// A worker that comes back gets its old place, where its requests may still run.
routing::WorkerId Monitors::find_place(const WorkerConfig& worker) {
  const auto own = std::ranges::find(places_, worker.address, &Place::address);
  if (own != places_.end()) return own - places_.begin();

  const routing::WorkerId id =
      std::ranges::find_if(places_,
                           [](const Place& place) {
                             return place.standing == Standing::removed && place.vitals.expired();
                           }) -
      places_.begin();
  places_.resize(std::max(places_.size(), id + 1));
  places_[id] = {.address = worker.address};
  routing_.enrol(id, worker, monitoring_.model);
  return id;
}

void Monitors::keep_in_service(routing::WorkerId id, const WorkerConfig& worker) {
  Place& place = places_[id];
  if (place.monitor && place.monitor->adopt(worker, monitoring_)) return;

  if (std::exchange(place.standing, Standing::member) != Standing::member)
    routing_.readmit(id, worker, monitoring_.model);
  // With other settings it stays in service until the new monitor has read its facts.
  place.stop_monitors();
  std::shared_ptr<Vitals> vitals = place.vitals.lock();
  if (!vitals) place.vitals = vitals = std::make_shared<Vitals>();
  place.monitor = std::make_shared<WorkerMonitor>(id, worker, monitoring_, vitals, routing_,
                                                  event_loops_, tasks_);
  net::EventLoop::current().spawn(tasks_.hold(), WorkerMonitor::run(place.monitor));
}

void Monitors::take_out(routing::WorkerId id, Standing standing) {
  Place& place = places_[id];
  if (std::exchange(place.standing, standing) == standing) return;
  if (place.monitor) {
    place.retired_monitor = place.monitor;
    std::exchange(place.monitor, nullptr)->retire();
  }
  routing_.retire(id, standing, place.vitals);
  log::info("worker {} is {}, and gets no new requests", place.address.to_string(),
            standing == Standing::drained ? "drained" : "removed");
}

void Monitors::suspect(routing::WorkerId worker) {
  if (places_[worker].monitor) places_[worker].monitor->suspect();
}

void Monitors::stop() {
  for (Place& place : places_) place.stop_monitors();
}

void Monitors::Place::stop_monitors() {
  if (monitor) std::exchange(monitor, nullptr)->stop();
  if (const auto retired = retired_monitor.lock()) retired->stop();
}

}  // namespace baton::fleet
