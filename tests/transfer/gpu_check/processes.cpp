#include "processes.h"

#include <deque>

namespace baton::kv::test {
namespace {

int serve_prefill(const Case& what, const Options& options, const Placement& placement,
                  const Channel& decode) {
  Sender sender({"127.0.0.1", 0}, options);
  Group prefill(what.from, placement);
  for (const Pool& pool : prefill.pools()) sender.prepare(pool);
  const Prompt source = place(what.from, 1, what.tokens);
  prefill.write(source);

  std::optional<BareLink> bare;
  std::deque<Transfers> offers;
  for (std::uint64_t room = 0;;) {
    const std::string order = decode.receive();
    if (order.starts_with("bare")) {
      if (!bare) bare.emplace(order.substr(4), Communicator::Role::sender);
      bare->move(bytes_of(prefill, what.tokens));
    } else if (order == "outcome") {
      decode.send(outcome(offers.at(0)));
      offers.pop_front();
    } else {
      Transfers& sent = offers.emplace_back(prefill.offer(sender, ++room, source));
      for (Transfer& offer : sent) offer.mark_ready(what.tokens);
      if (order == "sealed") finish(sent, what.tokens);
      decode.send(std::to_string(sender.port()));
    }
  }
}

}  // namespace

BareLink::BareLink(const std::string& id, Communicator::Role role)
    : communicator_(Device::get(0), role) {
  communicator_.connect(id, 0, {slots_.address(), kSlots * usual_options.slot_bytes}, never_);
}

void BareLink::move(std::uint64_t bytes) {
  const std::uint64_t slot_bytes = usual_options.slot_bytes;
  for (std::uint64_t frame = 0; bytes > 0; ++frame) {
    const std::uint64_t size = std::min(bytes, slot_bytes);
    communicator_.post({slots_.address() + frame % kSlots * slot_bytes, size}, moved_, never_);
    bytes -= size;
  }
  communicator_.await(moved_, never_);
}

Prefill::Prefill(const Case& what, const std::string& host, const Options& options,
                 const Environment& environment, const Placement& placement)
    : process_([&](const Channel& decode) {
        name_host(host);
        for (const auto& [name, value] : environment) setenv(name.c_str(), value.c_str(), 1);
        return serve_prefill(what, options, placement, decode);
      }) {}

Offered Prefill::order(const char* kind) {
  process_.channel().send(kind);
  const auto port = static_cast<std::uint16_t>(std::stoi(process_.channel().receive()));
  return {{"127.0.0.1", port}, ++rooms_};
}

std::string Prefill::outcome() {
  process_.channel().send("outcome");
  return process_.channel().receive();
}

double Target::fetch_whole(Receiver& receiver, Prefill& prefill) const {
  const Offered offered = prefill.offer();
  const Clock::time_point start = Clock::now();
  require_ok(outcome(fetch(receiver, offered)), "decode");
  const double seconds = seconds_since(start);
  require_ok(prefill.outcome(), "prefill");
  return seconds;
}

double Target::check_whole(Receiver& receiver, Prefill& prefill, const std::string& what) {
  const double seconds = fetch_whole(receiver, prefill);
  require_ok(pools.take(prompt), what);
  return seconds;
}

void name_host(const std::string& host) {
  setenv("NCCL_HOSTID", host.c_str(), 1);
}

double free_mebibytes() {
  const Device::Current current(Device::get(0));
  std::size_t free = 0;
  std::size_t total = 0;
  check(MoreCuda().cuMemGetInfo(&free, &total), "tell its free memory");
  return static_cast<double>(free) / (1 << 20);
}

std::uint64_t bytes_of(const Group& group, std::uint64_t tokens) {
  return group.pools()[0].layout().bytes_per_row() * tokens;
}

Case one_to_one(std::uint64_t layers, std::uint64_t tokens) {
  const Shape shape{"deepseek-v3.2", layers};
  return with_pools({shape, shape, tokens});
}

void require_failure(const Report& report, const std::string& what, const std::string& result,
                     std::string_view cause) {
  if (!result.contains(cause)) throw TransferError(what + " ended with: " + result);
  report.text(what, result);
}

}  // namespace baton::kv::test
