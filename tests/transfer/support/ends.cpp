#include "ends.h"

#include "transports/transport.h"

namespace baton::kv::test {

Ends::Ends(std::string chosen, Options base)
    : transport(std::move(chosen)), options(std::move(base)) {
  options.secret = kSecret;
  options.shared_memory = transport == "shm";
  if (transport == "nccl") {
    prefill_place.devices = {0, 1};
    decode_place.devices = {2, 3};
  }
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

std::vector<std::string> transports() {
  if (!make_nccl_transport({})) return {"tcp", "shm"};
  return {"tcp", "shm", "nccl"};
}

}  // namespace baton::kv::test
