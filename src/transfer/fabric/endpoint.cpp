#include "fabric/endpoint.h"

#include <algorithm>

#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>

#include "checks.h"
#include "wire/secret.h"

namespace baton::kv {
namespace {

constexpr std::size_t kMaxAddressBytes = 512;
constexpr std::size_t kMaxReadsPerPost = 4;

bool is_shm(const Nic& nic) {
  return std::string_view(nic.info().fabric_attr->prov_name) == "shm";
}

fid_cq* open_completions(const Nic& nic, fi_wait_obj wait, std::size_t size) {
  fi_cq_attr request{.size = size, .format = FI_CQ_FORMAT_CONTEXT, .wait_obj = wait};
  fid_cq* opened = nullptr;
  return fi_cq_open(nic.domain(), &request, &opened, nullptr) == 0 ? opened : nullptr;
}

}  // namespace

Endpoint::Endpoint(std::shared_ptr<const Nic> nic)
    : id_(random_number()), nic_(std::move(nic)), handles_(std::make_shared<Handles>(nic_)) {
  for (fi_context2& context : contexts_) free_contexts_.push_back(&context);
  handles_->peers = open_fabric_object<fid_av>("make an address table", [&](auto made) {
    fi_av_attr request{.count = 1};
    return fi_av_open(nic_->domain(), &request, made, nullptr);
  });
  handles_->completions.reset(open_completions(*nic_, FI_WAIT_FD, kMaxPosted));
  if (handles_->completions) {
    check_fabric(fi_control(&handles_->completions->fid, FI_GETWAIT, &wait_descriptor_),
                 "wait for reads");
  } else {
    handles_->completions.reset(open_completions(*nic_, FI_WAIT_NONE, kMaxPosted));
  }
  if (!handles_->completions) throw TransferError("libfabric cannot make a completion queue");

  handles_->endpoint = open_fabric_object<fid_ep>("make an endpoint", [&](auto made) {
    const FabricPtr<fi_info> info(fabric().fi_dupinfo(&nic_->info()));
    // Each place in these queues may come with a buffer, and we send no messages. But the shm
    // provider stops reading once the sender's queue is full of notices of our reads.
    info->tx_attr->size = std::min(info->tx_attr->size, kMaxPosted);
    if (!is_shm(*nic_)) info->rx_attr->size = std::min(info->rx_attr->size, kMaxPosted);
    return fi_endpoint(nic_->domain(), info.get(), made, nullptr);
  });
  check_fabric(fi_ep_bind(handles_->endpoint.get(), &handles_->peers->fid, 0), "make an endpoint");
  check_fabric(
      fi_ep_bind(handles_->endpoint.get(), &handles_->completions->fid, FI_TRANSMIT | FI_RECV),
      "make an endpoint");
  check_fabric(fi_enable(handles_->endpoint.get()), "start an endpoint");
  std::size_t size = kMaxAddressBytes;
  address_.resize(size);
  check_fabric(fi_getname(&handles_->endpoint->fid, address_.data(), &size), "name an endpoint");
  address_.resize(size);
  if (is_shm(*nic_)) {
    join(neighbours_by_sender().add(id_, std::make_shared<Neighbours>()));
  }
}

WeakMap<std::uint64_t, Endpoint::Neighbours>& Endpoint::neighbours_by_sender() {
  static auto* groups = new WeakMap<std::uint64_t, Neighbours>;  // Threads may outlive statics.
  return *groups;
}

void Endpoint::join(std::shared_ptr<Neighbours> neighbours) {
  if (!neighbours) throw TransferError("the peer's endpoint has gone");
  neighbours_ = std::move(neighbours);
  const std::scoped_lock lock(neighbours_->mutex);
  neighbours_->handles.push_back(handles_);
}

void Endpoint::close() noexcept {
  const std::scoped_lock lock(mutex_);
  open_ = false;
  if (!neighbours_) handles_->endpoint.reset();
}

void Endpoint::connect(std::uint64_t peer_id, std::string peer_address) {
  // The shm provider's addresses name the process, and then the endpoint after a colon.
  if (neighbours_ && peer_address.starts_with(address_.substr(0, address_.rfind(':') + 1))) {
    join(neighbours_by_sender().find(peer_id));
  }
  require_within("the size of the peer's address", peer_address.size(), 1, kMaxAddressBytes - 1);
  peer_address.resize(kMaxAddressBytes);  // The provider is not told its length.
  if (fi_av_insert(handles_->peers.get(), peer_address.data(), 1, &peer_, 0, nullptr) != 1) {
    throw TransferError("libfabric cannot use the peer's address");
  }
}

void Endpoint::read(std::span<const Read> reads, const Watch& queued, const Watch& watch) {
  std::unique_lock turn(reader_, std::defer_lock);
  for (const auto since = Clock::now(); !turn.try_lock_for(std::chrono::milliseconds(10));) {
    queued(since);
  }
  try {
    Clock::time_point moved = Clock::now();
    Clock::time_point watched = moved;
    while (!reads.empty() || free_contexts_.size() < kMaxPosted) {
      const std::size_t posted = post(reads);
      reads = reads.subspan(posted);
      const bool has_moved = collect() + posted > 0;
      const Clock::time_point now = Clock::now();
      if (has_moved) moved = now;
      if (now - watched > std::chrono::milliseconds(1)) {
        watch(moved);
        watched = now;
      }
      if (now - moved > std::chrono::milliseconds(2)) {
        std::this_thread::sleep_for(std::chrono::microseconds(100));
      } else if (!has_moved) {
        std::this_thread::yield();
      }
    }
  } catch (...) {
    drain();
    throw;
  }
}

Endpoint::Pause Endpoint::serve() {
  using std::chrono::milliseconds;
  collect();
  if (wait_descriptor_ < 0) {
    std::this_thread::sleep_for(std::chrono::microseconds(50));
    return {-1, milliseconds(0)};
  }
  const std::scoped_lock lock(mutex_);
  throw_if_closed();
  fid* queue = &handles_->completions->fid;
  // A provider may look for new connections only now and then, whatever its descriptor says.
  const bool may_sleep = fi_trywait(nic_->network(), &queue, 1) == 0;
  return {wait_descriptor_, milliseconds(may_sleep ? 5 : 0)};
}

// Returns how many of the reads it has posted.
std::size_t Endpoint::post(std::span<const Read> reads) {
  const fi_info& info = nic_->info();
  // Given several at once, the shm provider has the sender do the copying, which is slow and which
  // we could not stop.
  const std::size_t most =
      is_shm(*nic_)
          ? 1
          : std::min({kMaxReadsPerPost, info.tx_attr->iov_limit, info.tx_attr->rma_iov_limit});
  const std::scoped_lock lock(mutex_);
  throw_if_closed();
  std::size_t posted = 0;
  while (posted < reads.size() && !free_contexts_.empty()) {
    const std::size_t count = std::min(most, reads.size() - posted);
    std::array<iovec, kMaxReadsPerPost> local{};
    std::array<void*, kMaxReadsPerPost> descriptors{};
    std::array<fi_rma_iov, kMaxReadsPerPost> remote{};
    for (std::size_t index = 0; index < count; ++index) {
      const Read& read = reads[posted + index];
      local[index] = {to_pointer(read.local.address), read.local.bytes};
      descriptors[index] = read.descriptor;
      remote[index] = {read.remote, read.local.bytes, read.key};
    }
    const fi_msg_rma message{local.data(), descriptors.data(),    count, peer_, remote.data(),
                             count,        free_contexts_.back(), 0};
    const ssize_t result = fi_readmsg(handles_->endpoint.get(), &message, FI_COMPLETION);
    if (result == -FI_EAGAIN) break;
    check_fabric(result, "post a read");
    free_contexts_.pop_back();
    posted += count;
  }
  return posted;
}

// Returns how many posts have finished. One that failed leaves the connection in doubt.
std::size_t Endpoint::collect() {
  std::array<fi_cq_entry, kMaxPosted> finished;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  std::unique_lock lock(mutex_);
  throw_if_closed();
  ssize_t count = fi_cq_read(handles_->completions.get(), finished.data(), finished.size());
  if (count == -FI_EAGAIN) return 0;
  if (count < 0) {
    fi_cq_err_entry failure{};
    if (fi_cq_readerr(handles_->completions.get(), &failure, 0) > 0)
      count = -std::max(failure.err, 1);
    lock.unlock();
    close();
    check_fabric(count, "read from the peer");
  }
  for (const fi_cq_entry& entry : std::span(finished).first(count)) {
    free_contexts_.push_back(entry.op_context);
  }
  return count;
}

void Endpoint::drain() noexcept {
  try {
    poll_until([this] { return (collect(), free_contexts_.size() == kMaxPosted); },
               [](Clock::time_point since) {
                 if (Clock::now() - since > kMaxDrain) throw TransferError("reads are overdue");
               });
  } catch (const std::exception&) {
    close();
  }
}

void Endpoint::throw_if_closed() const {
  if (!open_) throw TransferError("the fabric's connection to the peer has failed");
}

}  // namespace baton::kv
