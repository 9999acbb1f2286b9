// The whole library between a prefill process and a decode process. Each names another host to
// NCCL, which then lets them share one GPU.

#include <algorithm>
#include <cstdio>
#include <thread>

#include "gpu/communicator.h"
#include "stages.h"
#include "support/child.h"

namespace baton::kv::test {
namespace {

using namespace std::chrono_literals;

const Options options{.secret = kSecret, .timeout = 30s};
const Placement on_device{.devices = {0}, .share_copies = true};

// Full slots one after the other, with no kernel of ours and no credits.
class BareLink {
 public:
  BareLink(const std::string& id, Communicator::Role role) : communicator_(role, 0) {
    communicator_.connect(id, never_);
  }

  void move(std::uint64_t bytes) {
    for (std::uint64_t frame = 0; bytes > 0; ++frame) {
      const std::uint64_t size = std::min(bytes, options.slot_bytes);
      communicator_.post({slots_.address() + frame % kSlots * options.slot_bytes, size}, moved_,
                         never_);
      bytes -= size;
    }
    communicator_.await(moved_, never_);
  }

 private:
  static constexpr std::uint64_t kSlots = 3;

  Device::Current current_{Device::get(0)};
  Watch never_ = [](Clock::time_point) {};  // The stage has a limit.
  DeviceBuffer slots_{Device::get(0), kSlots* options.slot_bytes};
  Event moved_;
  Communicator communicator_;
};

std::uint64_t bytes_of(const Group& group, std::uint64_t tokens) {
  return group.pools()[0].layout().bytes_per_row() * tokens;
}

// Follows the decode process's orders. An offer is answered with how it ended.
int serve_prefill(const Case& what, const Channel& decode) {
  setenv("NCCL_HOSTID", "prefill", 1);
  decode.receive();
  Sender sender({"127.0.0.1", 0}, options);
  Group prefill(what.from, on_device);
  const Prompt source = place(what.from, 1, what.tokens);
  prefill.write(source);
  decode.send(std::to_string(sender.port()));

  std::optional<BareLink> bare;
  for (std::uint64_t room = 1;; ++room) {
    const std::string order = decode.receive();
    if (order == "bare") {
      if (!bare) bare.emplace(decode.receive(), Communicator::Role::sender);
      bare->move(bytes_of(prefill, what.tokens));
      continue;
    }
    Transfers sent = prefill.offer(sender, room, source);
    if (order == "whole") finish(sent, what.tokens);
    if (order == "unsealed") {
      for (Transfer& offer : sent) offer.mark_ready(what.tokens);
    }
    decode.send(outcome(sent));
  }
}

// The decode process's handle on a prefill process, which touches CUDA only once it is started.
class Prefill {
 public:
  explicit Prefill(const Case& what)
      : process_([&](const Channel& decode) { return serve_prefill(what, decode); }) {}

  void start() {
    process_.channel().send("start");
    port_ = static_cast<std::uint16_t>(std::stoi(answer()));
  }

  Transfers fetch(const char* order, Receiver& receiver, const Group& into, const Prompt& target) {
    tell(order);
    return into.expect(receiver, {{"127.0.0.1", port_}}, room_, target);
  }

  void tell(const char* order) {
    ++room_;
    process_.channel().send(order);
  }

  const Channel& channel() const { return process_.channel(); }
  std::string answer() const { return process_.channel().receive(); }
  void kill() { process_.kill(); }

 private:
  Child process_;
  std::uint16_t port_ = 0;
  std::uint64_t room_ = 0;
};

struct Decode {
  explicit Decode(const Case& what)
      : pools(what.to, on_device), target(place(what.to, 1, what.tokens)) {}

  Transfers fetch(Prefill& prefill, const char* order) {
    return prefill.fetch(order, receiver, pools, target);
  }

  // Returns the seconds that it took.
  double fetch_whole(Prefill& prefill) {
    const Clock::time_point start = Clock::now();
    require_ok(outcome(fetch(prefill, "whole")), "decode");
    const std::chrono::duration<double> taken = Clock::now() - start;
    require_ok(prefill.answer(), "prefill");
    return taken.count();
  }

  Receiver receiver{options};
  Group pools;
  Prompt target;
};

void require_failure(const char* what, const std::string& result, std::string_view cause) {
  if (!result.contains(cause)) throw TransferError(what + (" ended with: " + result));
  std::printf("  %s: %s\n", what, result.c_str());
}

void check_whole(const char* what, Prefill& prefill, Decode& decode) {
  decode.fetch_whole(prefill);
  require_ok(decode.pools.take(decode.target), what);
  std::printf("  %s: every byte in its place\n", what);
}

}  // namespace

bool check_two_processes(Scale scale) {
  const Case what = scale.small ? reported_crash(2, 3000) : reported_crash(4);
  Prefill first(what);
  Prefill successor(what);
  setenv("NCCL_HOSTID", "decode", 1);
  first.start();
  Decode decode(what);
  std::printf("  %s\n", what.describe().c_str());

  const Group too_small(with_pools({what.from, what.to, 500}).to, on_device);
  const std::string both_numbers = std::to_string(what.tokens) + " tokens do not fit a pool of 640";
  require_failure("a pool that is too small",
                  outcome(first.fetch("whole", decode.receiver, too_small, decode.target)),
                  both_numbers);
  require_failure("  and on prefill", first.answer(), both_numbers);
  check_whole("the next request", first, decode);

  // Frames are in flight then, unless this machine is very fast.
  const auto strike_early = [&](const std::function<void(Transfer&)>& strike) {
    Transfers received = decode.fetch(first, "unsealed");
    await_match(received);
    std::this_thread::sleep_for(5ms);
    strike(received[0]);
    const std::string result = outcome(received);
    require_ok(decode.pools.wipe(decode.target), "after a fault");
    return result;
  };
  require_failure("a cancel", strike_early([](Transfer& received) { received.cancel(); }),
                  "cancelled");
  require_failure("  and on prefill", first.answer(), "cancelled");
  require_ok(decode.pools.check_untouched(), "after the cancel");
  check_whole("the next request", first, decode);

  // The link or NCCL may be the first to notice.
  const std::string killed = strike_early([&](Transfer&) { first.kill(); });
  require_failure("prefill is killed", killed,
                  killed.starts_with("NCCL") ? "move a frame" : "the peer");
  successor.start();
  require_ok(decode.pools.check_untouched(), "after the kill");
  check_whole("its successor", successor, decode);
  return true;
}

bool measure_pipeline(Scale scale) {
  const Shape shape{"deepseek-v3.2", scale.small ? 2U : 61U};
  const Case what = with_pools({shape, shape, scale.small ? 640U : 10'240U});
  Prefill prefill(what);
  setenv("NCCL_HOSTID", "decode", 1);
  prefill.start();
  Decode decode(what);
  const std::uint64_t bytes = bytes_of(decode.pools, what.tokens);

  std::optional<BareLink> bare;
  const auto move_bare = [&] {
    const Clock::time_point start = Clock::now();
    prefill.tell("bare");
    if (!bare) {
      const std::string id = Communicator::make_id();
      prefill.channel().send(id);
      bare.emplace(id, Communicator::Role::receiver);
    }
    bare->move(bytes);
    return std::chrono::duration<double>(Clock::now() - start).count();
  };

  // The first round connects, and the median leaves it out.
  std::array<double, 5> ours{};
  std::array<double, 5> theirs{};
  for (std::size_t round = 0; round < ours.size(); ++round) {
    ours[round] = decode.fetch_whole(prefill);
    theirs[round] = move_bare();
  }
  require_ok(decode.pools.take(decode.target), "the pipeline");
  std::ranges::sort(ours);
  std::ranges::sort(theirs);
  const double gigabytes = static_cast<double>(bytes) / 1e9;
  std::printf("  DeepSeek V3.2, %lu MiB over NCCL's sockets, in GB/s: pipeline %.2f, bare %.2f\n",
              bytes >> 20, gigabytes / ours[2], gigabytes / theirs[2]);
  return report("pipeline / bare send and receive", theirs[2] / ours[2], 0.8, scale);
}

}  // namespace baton::kv::test
