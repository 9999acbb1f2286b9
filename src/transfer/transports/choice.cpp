#include "transports/choice.h"

#include <algorithm>

#include "checks.h"
#include "wire/secret.h"

namespace baton::kv {
namespace {

constexpr std::chrono::minutes kFirstRetryPause{1};
constexpr std::chrono::minutes kLongestRetryPause{32};
// NCCL's buffers for a communicator with our few channels. This comes from its source, and
// baton-gpu-check measures it.
constexpr std::uint64_t kNcclPairBytes = 64 << 20;

std::vector<std::string_view> candidates_for(const Pool& pool) {
  if (pool.memory().device()) return {"ipc", "fabric", "nccl", "tcp"};
  return {"shm", "fabric", "tcp"};
}

std::unique_ptr<Transport> make_transport(std::string_view name, End& end) {
  if (name == "ipc") return make_ipc_transport(end);
  if (name == "shm") return make_shm_transport(end);
  if (name == "fabric") return make_fabric_transport(end);
  if (name == "nccl") return make_nccl_transport(end);
  return make_tcp_transport(end);
}

void add_reason(std::string& reasons, const std::string& who, const std::string& reason) {
  reasons += (reasons.empty() ? "" : "; ") + who + ": " + reason.substr(0, kMaxReasonBytes / 4);
}

const Objection* find_objection(const Expect& expect, std::string_view name) {
  const auto found = std::ranges::find(expect.objections, name, &Objection::transport);
  return found == expect.objections.end() ? nullptr : &*found;
}

void object(Expect& expect, Objection objection) {
  std::erase_if(expect.objections,
                [&](const Objection& old) { return old.transport == objection.transport; });
  expect.objections.push_back(std::move(objection));
}

}  // namespace

End::End(Options checked, Link::Side own_side)
    : options(std::move(checked)), side(own_side), epoch(random_number()), stagings(options) {}

std::uint64_t device_bytes(const Options& options) {
  check_transport_options(options);
  const bool has_nccl = allowed_transports(options).contains("nccl");
  return staging_device_bytes(options) + (has_nccl ? options.max_pairs * kNcclPairBytes : 0);
}

Transports::Transports(const Options& options, Link::Side side) : end_(options, side) {
  for (const std::string_view name : allowed_transports(options)) {
    allowed_[name] = make_transport(name, end_);
  }
}

Transport& Transports::get(std::string_view name, const Pool& pool, bool encrypted) {
  // NCCL's kernels can wait in a circle with the collectives of a model that spans several GPUs.
  if (name == "nccl" && pool.layout().shard.count() > 1 && !names_transport(end_.options, "nccl"))
    throw TransferError("it can stall a model on several GPUs, so it is used only if it is named");
  if (encrypted && !suits_tls(name)) throw TransferError("it cannot be encrypted");
  const auto found = allowed_.find(name);
  if (found == allowed_.end()) throw TransferError("it is turned off");
  if (!found->second) throw TransferError("libbaton_kv was built without it");
  return *found->second;
}

Terms Transports::terms(const Pool& pool) const {
  return {end_.epoch, pool.memory().device().has_value(), end_.options.slot_bytes,
          static_cast<std::uint64_t>(end_.options.timeout.count())};
}

void Transports::prepare(const Pool& pool) {
  if (pool.memory().device()) end_.stagings.of(pool);
  bool has_one = false;
  std::string reasons;
  for (const std::string_view name : candidates_for(pool)) {
    try {
      get(name, pool, end_.options.tls).prepare(pool);
      has_one = true;
    } catch (const TransferError& error) {
      add_reason(reasons, std::string(name), error.what());
    }
  }
  if (!has_one) throw TransferError("no transport can move this cache (" + reasons + ")");
}

void Transports::tidy(Clock::time_point now) {
  for (const auto& [name, transport] : allowed_) {
    if (transport) transport->tidy(now);
  }
  const std::scoped_lock lock(mutex_);
  std::erase_if(failures_, [&](const auto& entry) {
    return now > entry.second.retry_at + kLongestRetryPause;
  });
}

Transports::Proposals Transports::propose(const Link& link, const Pool& pool, Expect& expect) {
  expect.terms = terms(pool);
  expect.transports.clear();
  Proposals proposals;
  for (const std::string_view name : candidates_for(pool)) {
    const Objection* objection = find_objection(expect, name);
    if (objection != nullptr && !objection->is_last_resort) continue;
    try {
      proposals.emplace(name, get(name, pool, link.is_encrypted()).propose(link, pool, expect));
      expect.transports.emplace_back(name);
    } catch (const TransferError& error) {
      object(expect, {std::string(name), error.what()});
    }
  }
  return proposals;
}

std::unique_ptr<Inlet> Transports::open(Proposals proposals, Route& route, const Accept& answer,
                                        Expect& expect) {
  const auto chosen = proposals.extract(answer.transport);
  if (!chosen) throw TransferError("the peer chose a transport that was not proposed");
  std::unique_lock lock(mutex_);
  const auto failed = failures_.find({answer.transport, answer.terms.epoch});
  // If the sender chooses it over our objection, it has nothing else, and we may as well try again.
  if (failed != failures_.end() && Clock::now() < failed->second.retry_at &&
      find_objection(expect, answer.transport) == nullptr) {
    object(expect, {answer.transport, failed->second.reason, /*is_last_resort=*/true});
    return nullptr;
  }
  lock.unlock();
  try {
    chosen.mapped()->open(route, answer.terms);
    return std::move(chosen.mapped());
  } catch (const Unusable& error) {
    object(expect, {answer.transport, error.what()});
    note_failure(answer, error.what(), Clock::now());
    return nullptr;
  }
}

void Transports::note_failure(const Accept& answer, const std::string& reason,
                              Clock::time_point now) {
  const std::scoped_lock lock(mutex_);
  Failure& failure = failures_[{answer.transport, answer.terms.epoch}];
  if (now < failure.retry_at) return;  // Another request has found out at the same time.
  const auto pause = std::clamp(2 * failure.pause, kFirstRetryPause, kLongestRetryPause);
  failure = {reason, pause, now + pause};
}

std::unique_ptr<Outlet> Transports::accept(const Route& route, const Expect& expect,
                                           Accept& answer) {
  std::string reasons;
  std::vector<std::string_view> names = candidates_for(route.pool);
  // The list grows by the last resorts.
  for (std::size_t next = 0, usual = names.size(); next < names.size(); ++next) {
    const std::string_view name = names[next];
    const std::string title(name);
    const Objection* objection = find_objection(expect, name);
    const bool is_proposed = std::ranges::count(expect.transports, name) > 0;
    if (!is_proposed || (objection != nullptr && next < usual)) {
      add_reason(reasons, title + " on decode", objection != nullptr ? objection->reason : "");
      if (is_proposed) names.push_back(name);
      continue;
    }
    try {
      answer = {expect.id, without_offsets(route.pool.layout()), title, reasons, terms(route.pool)};
      return get(name, route.pool, route.link.is_encrypted()).accept(route, expect.terms, answer);
    } catch (const TransferError& error) {
      const Pin still_running(route.transfer);
      add_reason(reasons, title + " on prefill", error.what());
    }
  }
  throw TransferError("prefill and decode have no transport in common (" + reasons + ")");
}

void check_same_memory(const Pool& sender, const Terms& receiver) {
  if (sender.memory().device().has_value() == receiver.on_gpu) return;
  throw TransferError(receiver.on_gpu
                          ? "prefill's cache is in host memory, and decode's is on a GPU"
                          : "prefill's cache is on a GPU, and decode's is in host memory");
}

void note_choice(const Route& route, const Accept& answer) {
  const bool is_tls = answer.transport == "tcp" && route.link.is_encrypted();
  const std::scoped_lock lock(route.transfer.mutex);
  // A link that carries nothing says little about how the cache moves.
  if (route.slices.empty() && *route.transfer.transport != '\0') return;
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the names are literals.
  route.transfer.transport =
      is_tls ? "tls" : std::ranges::find(kTransportNames, answer.transport)->data();
  route.transfer.passed_over = answer.passed_over.substr(0, 2 * kMaxReasonBytes);
}

}  // namespace baton::kv
