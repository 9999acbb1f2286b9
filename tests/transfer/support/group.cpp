#include "group.h"

#include <algorithm>
#include <cstring>
#include <thread>

#include "baton/transfer/presets.h"

namespace baton::kv::test {
namespace {

constexpr std::chrono::seconds kPatience{60};

Manifest manifest_of(std::uint64_t room, const Prompt& prompt) {
  return {room, prompt.tokens, prompt.seed, prompt.first_token};
}

void poison(const Oracle&, std::span<std::byte> bytes) {
  std::memset(bytes.data(), static_cast<int>(kPoison), bytes.size());
}

bool is_poison(std::span<const std::byte> bytes) {
  return bytes[0] == kPoison && std::memcmp(bytes.data(), &bytes[1], bytes.size() - 1) == 0;
}

}  // namespace

std::string outcome(std::span<const Transfer> transfers) {
  std::string result = kOk;
  for (const Transfer& transfer : transfers) {
    if (!transfer.released(kPatience)) return "it hangs";
    if (transfer.phase() == Phase::failed && result == kOk) result = transfer.error();
  }
  return result;
}

void await_match(std::span<const Transfer> transfers) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (std::ranges::count(transfers, Phase::waiting, &Transfer::phase) > 0) {
    if (std::chrono::steady_clock::now() > deadline) throw TransferError("it is never matched");
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

Group::Group(const Shape& shape, const Placement& placement)
    : shape_(shape), sparse_(placement.sparse) {
  const PresetCache cache{shape.preset, shape.layers, "model", shape.page_tokens, shape.page_count};
  for (std::uint64_t index = 0; index < shape.stages * shape.tp; ++index) {
    const Shard shard{index % shape.tp, shape.tp, index / shape.tp, shape.stages};
    Layout layout = make_layout(cache, shard);
    if (!placement.share_copies || shard.tp_rank % shard.copies_of(layout.planes[0]) == 0) {
      const std::vector<int>& devices = placement.devices;
      images_.push_back({{shape, shard.tp_rank, shard.stage},
                         devices.empty() ? Memory::allocate(layout.check())
                                         : placement.allocate_on_device(
                                               layout.check(), devices[index % devices.size()])});
    }
    pools_.emplace_back(std::move(layout), images_.back().memory);
  }
  if (!sparse_) edit(poison);
}

void Group::edit(const Edit& change) {
  for (const auto& [oracle, memory] : images_) {
    if (!memory->device()) {
      change(oracle, {to_pointer(memory->address()), memory->size()});
      continue;
    }
    const Run all{memory->address(), memory->size()};
    thread_local std::vector<std::byte> copy;  // kept, since new pages cost seconds a gigabyte
    if (copy.size() < all.bytes) copy.resize(all.bytes);
    memory->read({&all, 1}, copy.data());
    change(oracle, {copy.data(), all.bytes});
    memory->write({&all, 1}, copy.data());
  }
}

void Group::write(const Prompt& prompt) {
  edit([&](const Oracle& oracle, std::span<std::byte> bytes) { oracle.write(bytes, prompt); });
}

std::string Group::take(const Prompt& prompt) {
  return clear(prompt, true);
}

std::string Group::wipe(const Prompt& prompt) {
  return clear(prompt, false);
}

std::string Group::clear(const Prompt& prompt, bool must_match) {
  std::string result = kOk;
  edit([&](const Oracle& oracle, std::span<std::byte> bytes) {
    const std::string rank =
        "stage " + std::to_string(oracle.stage) + ", rank " + std::to_string(oracle.tp_rank) + ": ";
    const std::string wrong = oracle.take(bytes, prompt);
    if (must_match && !wrong.empty()) result = rank + wrong;
    if (sparse_ || is_poison(bytes)) return;
    result = rank + "a byte was written that is not the prompt's";
    poison(oracle, bytes);
  });
  return result;
}

Transfers Group::offer(Sender& sender, std::uint64_t room, const Prompt& prompt) const {
  Transfers offers;
  for (const Pool& pool : pools_) {
    offers.push_back(sender.offer(pool, manifest_of(room, prompt)));
    offers.back().set_pages(prompt.pages);
  }
  return offers;
}

Transfers Group::offer_all(Sender& sender, std::uint64_t room, const Prompt& prompt) const {
  Transfers offers = offer(sender, room, prompt);
  finish(offers, prompt.tokens);
  return offers;
}

Transfers Group::expect(Receiver& receiver, const std::vector<Peer>& senders, std::uint64_t room,
                        const Prompt& prompt) const {
  Transfers transfers;
  for (const Pool& pool : pools_) {
    transfers.push_back(receiver.expect(senders, pool, manifest_of(room, prompt), prompt.pages));
  }
  return transfers;
}

void finish(Transfers& offers, std::uint64_t tokens) {
  for (std::size_t index = 0; index < offers.size(); ++index) {
    offers[index].mark_ready(tokens);
    offers[index].seal("from shard " + std::to_string(index));
  }
}

}  // namespace baton::kv::test
