#include "ends.h"

#include <algorithm>

namespace baton::kv::test {
namespace {

struct Mode {
  std::string name;
  std::string transport;
  bool on_gpu = false;
  std::string provider;
};

// soft_roce.sh has a provider that ordinary machines lack.
std::string network_provider() {
  const char* chosen = std::getenv("BATON_TEST_PROVIDER");
  return chosen != nullptr ? chosen : "tcp";
}

std::vector<Mode> list_modes() {
  std::vector<Mode> all{{"tcp", "tcp"}, {"shm", "shm"}, {"tls", "tls"}};
#ifdef BATON_FABRIC
  all.push_back({"fabric", "fabric", false, network_provider()});
  all.push_back({"fabric_shm", "fabric", false, "shm"});
#endif
#ifdef BATON_GPU
  all.insert(all.end(),
             {{"nccl", "nccl", true}, {"ipc", "ipc", true}, {"tcp_pinned", "tcp", true}});
#endif
#if defined(BATON_FABRIC) && defined(BATON_GPU)
  all.push_back({"fabric_pinned", "fabric", true, network_provider()});
  all.push_back({"fabric_direct", "fabric", true, "gpu"});
#endif
  return all;
}

}  // namespace

Ends::Ends(const std::string& mode, Options base) : options(std::move(base)) {
  const std::vector<Mode> all = list_modes();
  const Mode& chosen = all.at(std::ranges::find(all, mode, &Mode::name) - all.begin());
  transport = chosen.transport;
  options.secret = kSecret;
  options.tls = transport == "tls";
  options.transports = options.tls ? "tcp" : transport;
  options.fabric_provider = chosen.provider;
  if (chosen.on_gpu) {
    prefill_place.devices = {0, 1};
    decode_place.devices = {2, 3};
  }
#ifdef BATON_GPU
  // A process cannot open its own handles, but it can map its own files.
  if (transport == "ipc") prefill_place.allocate_on_device = allocate_driver_mapped;
#endif
  sender.emplace(Peer{"127.0.0.1", 0}, options);
  receiver.emplace(options);
}

std::string Ends::move(const Case& what) {
  Group prefill(what.from, prefill_place);
  Group decode(what.to, decode_place);
  return move(prefill, decode, what.tokens, what.first_token);
}

std::string Ends::move(Group& prefill, Group& decode, std::uint64_t tokens,
                       std::uint64_t first_token) {
  const std::uint64_t room = next_room();
  const Prompt source = place(prefill.shape(), room, tokens);
  const Prompt target = place(decode.shape(), room, tokens, first_token);
  prefill.write(source);
  const Transfers sent = prefill.offer_all(*sender, room, source);
  const Transfers received = decode.expect(*receiver, {address()}, room, target);

  const std::string on_decode = outcome(received);
  const std::string on_prefill = outcome(sent);
  const std::string left_behind = prefill.take(source);
  const std::string arrived = decode.take(target);
  for (const std::string& result : {on_decode, on_prefill, left_behind, arrived}) {
    if (result != kOk) return result;
  }
  const Shape& from = prefill.shape();
  for (const Transfer& transfer : received) {
    if (transfer.transport() != transport) return std::string("it took ") + transfer.transport();
    if (transfer.metadata() != "from shard " + std::to_string((from.stages - 1) * from.tp)) {
      return "the metadata is " + transfer.metadata();
    }
  }
  return kOk;
}

std::vector<std::string> modes() {
  std::vector<std::string> names;
  for (const Mode& mode : list_modes()) names.push_back(mode.name);
  return names;
}

bool has_mode(const std::string& name) {
  return std::ranges::count(modes(), name) > 0;
}

}  // namespace baton::kv::test
