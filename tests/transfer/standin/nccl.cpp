// The two ranks of a communicator are joined by a Unix socket, so they may be in two processes.

#include <atomic>
#include <cstring>
#include <memory>

#include <nccl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "machine.h"

using namespace standin;

namespace {

// What two ranks tell each other as they connect.
struct Terms {
  std::size_t host;  // 0 for one without a name, which counts as another
  int device;
  int channels;
  int network_channels;
};

// As NCCL's source has them.
constexpr int kDefaultChannels = 32;
constexpr std::int64_t kChannelBytes = 6 << 20;

std::atomic<const char*> last_warning = "";

Terms own_terms(const ncclConfig_t& config) {
  const char* host = std::getenv("NCCL_HOSTID");
  const char* limit = std::getenv("NCCL_MAX_NCHANNELS");
  const int channels = limit != nullptr     ? std::stoi(limit)
                       : config.maxCTAs > 0 ? config.maxCTAs
                                            : kDefaultChannels;
  // Left to NCCL it follows the network cards, and ours differ from one device to the next.
  const int by_cards = 2 << (current_device() % 2);
  return {host != nullptr ? std::hash<std::string_view>()(host) : 0, current_device(), channels,
          config.nChannelsPerNetPeer > 0 ? config.nChannelsPerNetPeer : by_cards};
}

// What a communicator shares with its work in flight.
struct Channel {
  int ranks;
  int rank;
  int device;
  ncclResult_t state = ncclInProgress;
  int socket = -1;
  Terms terms{};
  bool introduced = false;
  bool connected = false;
  bool warm = false;
  bool revoked = false;
  bool aborted = false;
  bool hides_death = false;  // NCCL may never notice that its peer has gone
  CUstream launching_on = nullptr;

  ~Channel() { close(socket); }

  bool has_stopped() const {
    return revoked || aborted || (state != ncclSuccess && state != ncclInProgress);
  }

  // These return how many bytes have moved.
  std::size_t write(const void* bytes, std::size_t count) {
    return account(send(socket, bytes, count, MSG_NOSIGNAL | MSG_DONTWAIT));
  }
  std::size_t read(void* bytes, std::size_t count) {
    return account(recv(socket, bytes, count, MSG_DONTWAIT));
  }
  std::size_t account(ssize_t moved) {
    if (moved > 0) return moved;
    if ((moved == 0 || errno != EAGAIN) && !hides_death) state = ncclRemoteError;
    return 0;
  }
};

struct Operation {
  bool sends;
  std::uint64_t address;
  std::uint64_t bytes;
  CUstream stream;
};

// Returns whether it has heard from the peer.
bool compare_terms(Channel& channel) {
  Terms peer{};
  if (channel.read(&peer, sizeof peer) == 0) return channel.has_stopped();
  if (peer.host != 0 && peer.host == channel.terms.host && peer.device == channel.device) {
    last_warning = "Duplicate GPU detected";
    channel.state = ncclInvalidUsage;
    return true;
  }
  require(peer.channels == channel.terms.channels &&
              peer.network_channels == channel.terms.network_channels,
          "both ranks must have as many channels");
  channel.connected = true;
  channel.state = ncclSuccess;
  return true;
}

// Rank 0 listens at the id, and rank 1 keeps trying it.
Work connect_ranks(const std::shared_ptr<Channel>& channel, const ncclUniqueId& id) {
  sockaddr_un address{.sun_family = AF_UNIX};
  std::memcpy(address.sun_path + 1, id.internal, sizeof address.sun_path - 1);
  channel->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (channel->rank == 0) {
    require(bind(channel->socket, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0,
            "an id is used once");
    listen(channel->socket, 1);
  }
  return [channel, address] {
    if (channel->aborted) return true;
    if (channel->introduced) return compare_terms(*channel);
    if (channel->rank == 0) {
      const int accepted = accept4(channel->socket, nullptr, nullptr, SOCK_CLOEXEC);
      if (accepted < 0) return false;
      close(std::exchange(channel->socket, accepted));
    } else if (connect(channel->socket, reinterpret_cast<const sockaddr*>(&address),
                       sizeof address) != 0) {
      return false;
    }
    channel->introduced = true;
    channel->write(&channel->terms, sizeof channel->terms);
    return false;
  };
}

// A receive tells its size once its stream has reached it, and only then does the send move.
Work move_bytes(const std::shared_ptr<Channel>& channel, const Operation& op) {
  return [channel, op, matched = false, done = std::uint64_t{0}]() mutable {
    std::byte* buffer = Machine::get().reach(op.address, op.bytes);
    if (channel->has_stopped()) {
      // The stream runs on, over a buffer whose start may look right.
      if (!op.sends) std::memset(buffer + done, 0x5a, op.bytes - done);
      return true;
    }
    if (!matched) {
      std::uint64_t size = op.bytes;
      matched = (op.sends ? channel->read(&size, sizeof size) : channel->write(&size, sizeof size));
      require(size == op.bytes, "a send and its receive must have the same size");
      return false;
    }
    const std::uint64_t step = std::min(op.bytes - done, op.bytes / 2 + 1);
    done += op.sends ? channel->write(buffer + done, step) : channel->read(buffer + done, step);
    return done == op.bytes;
  };
}

// The first call builds connections, and so waits for the peer's first.
Work launch_later(const std::shared_ptr<Channel>& channel, const Operation& op) {
  channel->state = ncclInProgress;
  channel->launching_on = op.stream;
  op.stream->awaits_nccl = true;
  if (!channel->warm) channel->write("w", 1);
  return [channel, op] {
    if (channel->aborted) return true;
    char word = 0;
    if (!channel->has_stopped() && !channel->warm && channel->read(&word, 1) == 0) return false;
    channel->warm = true;
    std::exchange(channel->launching_on, nullptr)->awaits_nccl = false;
    if (channel->has_stopped()) return true;
    Machine::get().launch(op.stream, move_bytes(channel, op));
    channel->state = ncclSuccess;
    return true;
  };
}

thread_local std::optional<std::vector<Operation>> open_group;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
struct ncclComm {
  std::shared_ptr<Channel> channel;
  std::atomic<bool> in_use = false;
};

namespace {

template <class Call>
ncclResult_t use(ncclComm_t communicator, Call call) {
  require(!communicator->in_use.exchange(true), "one thread at a time may use a communicator");
  Machine::Lock lock(Machine::get().mutex);
  const ncclResult_t result = call(communicator->channel, lock);
  communicator->in_use = false;
  return result;
}

ncclResult_t post(ncclComm_t communicator, int peer, ncclDataType_t type, const Operation& op) {
  return use(communicator, [&](const std::shared_ptr<Channel>& channel, auto&) {
    require(type == ncclUint8 && peer == channel->ranks - 1 - channel->rank, "there is one peer");
    require(!channel->revoked, "a revoked communicator cannot be used");
    require(channel->state != ncclInProgress, "a call must wait for the one in progress");
    require(channel->device == current_device(), "a communicator belongs to one device");
    Machine& machine = Machine::get();
    if (channel->has_stopped()) return channel->state;
    if (channel->ranks == 1) {
      if (!open_group) return ncclInvalidUsage;
      open_group->push_back(op);
    } else if (channel->warm && machine.chance(2)) {
      machine.enqueue(op.stream, move_bytes(channel, op));
    } else {
      machine.start(launch_later(channel, op));
    }
    return channel->state;
  });
}

}  // namespace

ncclResult_t ncclGetVersion(int* version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "remote process exited" : "invalid usage";
}

const char* ncclGetLastError(ncclComm_t) {
  return last_warning;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return getentropy(id->internal, sizeof id->internal) == 0 ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* communicator, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  require(config->blocking == 0, "a blocking communicator can hang its caller");
  require(ranks <= 2 && rank < ranks, "a communicator joins two ranks at most");
  Machine& machine = Machine::get();
  Machine::Lock lock(machine.mutex);
  // A device's first communicator loads NCCL's kernels.
  static std::set<int> loaded;
  if (loaded.insert(current_device()).second) machine.wait_for_device(lock);
  const auto channel = std::make_shared<Channel>(ranks, rank, current_device());
  channel->terms = own_terms(*config);
  machine.nccl_bytes.at(channel->device) += channel->terms.channels * kChannelBytes;
  channel->hides_death = machine.chance(2);
  if (ranks == 1) channel->state = ncclSuccess;
  if (ranks == 2) machine.start(connect_ranks(channel, id));
  *communicator = new ncclComm{channel};
  ++machine.live_objects;
  return channel->state;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* state) {
  return use(communicator, [&](const auto& channel, auto&) {
    *state = channel->state;
    return ncclSuccess;
  });
}

ncclResult_t ncclCommRegister(ncclComm_t communicator, void* bytes, size_t count, void**) {
  return use(communicator, [&](const auto& channel, auto&) {
    require(channel->state != ncclInProgress, "a call must wait for the one in progress");
    Machine::get().reach(reinterpret_cast<std::uint64_t>(bytes), count);
    return ncclSuccess;
  });
}

ncclResult_t ncclCommRevoke(ncclComm_t communicator, int) {
  return use(communicator, [](const auto& channel, auto&) {
    require(channel->connected && !channel->revoked, "only a running communicator is revoked");
    require(channel->launching_on == nullptr, "a revoke must wait for the call in progress");
    channel->revoked = true;
    // Its kernels stop at once. It then frees its connections, which waits for all others.
    channel->state = ncclInProgress;
    Machine::get().start([channel, freed = Machine::get().after_device(channel->device)] {
      if (!freed()) return false;
      channel->state = ncclSuccess;
      return true;
    });
    return ncclInProgress;
  });
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  use(communicator, [](const auto& channel, Machine::Lock& lock) {
    channel->aborted = true;
    if (channel->launching_on != nullptr) channel->launching_on->awaits_nccl = false;
    close(std::exchange(channel->socket, -1));
    Machine::get().wait_for_device(lock);
    --Machine::get().live_objects;
    Machine::get().nccl_bytes.at(channel->device) -= channel->terms.channels * kChannelBytes;
    return ncclSuccess;
  });
  delete communicator;
  return ncclSuccess;
}

ncclResult_t ncclSend(const void* bytes, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t communicator, cudaStream_t stream) {
  return post(communicator, peer, type,
              {true, reinterpret_cast<std::uint64_t>(bytes), count, stream});
}

ncclResult_t ncclRecv(void* bytes, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t communicator, cudaStream_t stream) {
  return post(communicator, peer, type,
              {false, reinterpret_cast<std::uint64_t>(bytes), count, stream});
}

ncclResult_t ncclGroupStart() {
  open_group.emplace();
  return ncclSuccess;
}

// A group serves only a rank that sends to itself.
ncclResult_t ncclGroupEnd() {
  const std::vector<Operation> group = *std::exchange(open_group, std::nullopt);
  if (group.size() != 2 || !group[0].sends || group[1].sends) return ncclInvalidUsage;
  require(group[0].bytes == group[1].bytes, "a send and its receive must have the same size");
  const std::scoped_lock lock(Machine::get().mutex);
  Machine::get().enqueue(group[0].stream, [from = group[0], to = group[1]] {
    std::memcpy(Machine::get().reach(to.address, to.bytes),
                Machine::get().reach(from.address, from.bytes), from.bytes);
    return true;
  });
  return ncclSuccess;
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
