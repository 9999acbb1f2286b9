#pragma once

#include <map>

#include "gpu/communicator.h"
#include "stages.h"

// The two ends, in processes of their own. Each names another host to NCCL, which then lets them
// share one GPU. All processes must be made before the first of them uses CUDA.
namespace baton::kv::test {

inline const Options usual_options{
    .secret = kSecret, .timeout = std::chrono::seconds(30), .transports = "nccl"};
inline const Placement on_first_gpu{.devices = {0}, .share_copies = true};
inline const Placement mapped_on_first_gpu{
    .devices = {0}, .share_copies = true, .allocate_on_device = allocate_driver_mapped};

// Full slots one after the other, with no kernel of ours and no credits.
class BareLink {
 public:
  BareLink(const std::string& id, Communicator::Role role);

  void move(std::uint64_t bytes);

 private:
  static constexpr std::uint64_t kSlots = 3;

  Device::Current current_{Device::get(0)};
  Watch never_ = [](Clock::time_point) {};  // The stage has a limit.
  DeviceBuffer slots_{Device::get(0), kSlots* usual_options.slot_bytes};
  Event moved_;
  Communicator communicator_;
};

// A prompt that waits for its receiver.
struct Offered {
  Peer sender;
  std::uint64_t room = 0;
};

// A handle on a prefill process, which holds one prompt.
class Prefill {
 public:
  using Environment = std::map<std::string, std::string>;

  Prefill(const Case& what, const std::string& host, const Options& options = usual_options,
          const Environment& environment = {}, const Placement& placement = on_first_gpu);

  Offered offer() { return order("sealed"); }
  // Its transfer cannot succeed before a fault strikes.
  Offered offer_unsealed() { return order("unsealed"); }
  // Of the oldest offer that has not been asked about.
  std::string outcome();
  // Sends as many bytes as the prompt has to the BareLink of that id.
  void send_bare(const std::string& id) const { process_.channel().send("bare" + id); }
  void kill() { process_.kill(); }

 private:
  Offered order(const char* kind);

  Child process_;
  std::uint64_t rooms_ = 0;
};

// Decode's pools for one prompt.
struct Target {
  explicit Target(const Case& what)
      : pools(what.to, on_first_gpu), prompt(place(what.to, 1, what.tokens)) {}

  Transfers fetch(Receiver& receiver, const Offered& offered) const {
    return pools.expect(receiver, {offered.sender}, offered.room, prompt);
  }
  // Returns the seconds that decode took.
  double fetch_whole(Receiver& receiver, Prefill& prefill) const;
  // The same, and throws unless every byte is in its place.
  double check_whole(Receiver& receiver, Prefill& prefill, const std::string& what);

  Group pools;
  Prompt prompt;
};

void name_host(const std::string& host);
// Lets a Sender and a Receiver of this process share the first GPU. Call it before either is made.
void pretend_two_hosts();
double free_mebibytes();
std::uint64_t bytes_of(const Group& group, std::uint64_t tokens);
// DeepSeek V3.2 between two single ranks.
Case one_to_one(std::uint64_t layers, std::uint64_t tokens);
// Throws unless `result` names the cause.
void require_failure(const Report& report, const std::string& what, const std::string& result,
                     std::string_view cause);

}  // namespace baton::kv::test
