// libbaton_kv's host transports beside the simplest code that moves the same pages. The two ends
// are threads of this process, with pools that have been touched and pages that are shuffled.

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <thread>

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "baton/transfer/presets.h"

#include "bare_fabric.h"
#include "support/ends.h"
#include "wire/socket.h"

namespace baton::kv::test {
namespace {

constexpr std::uint64_t kBytes = 1 << 30;
constexpr int kRounds = 11;

// Each page of each of the engine's arrays. An indexer's page holds its keys and its scales.
std::vector<iovec> whole_pages(const Pool& pool, const Prompt& prompt) {
  std::vector<iovec> pages;
  for (const Plane& plane : pool.layout().planes) {
    if (plane.name == "index_scales") continue;
    for (const PageId page : prompt.pages) {
      pages.push_back(
          {to_pointer(pool.memory().address() + plane.offset + page * plane.page_stride),
           plane.page_stride});
    }
  }
  return pages;
}

// A megabyte a call.
void move_all(int socket, std::vector<iovec> pages, decltype(&writev) call) {
  for (std::span<iovec> left(pages); !left.empty();) {
    int count = 0;
    for (std::size_t bytes = 0; bytes < 1 << 20 && std::cmp_less(count, left.size()); ++count) {
      bytes += left[count].iov_len;
    }
    const ssize_t result = call(socket, left.data(), count);
    if (result <= 0) throw_system_error("the bare loop");
    std::size_t moved = result;
    for (; !left.empty() && moved >= left[0].iov_len; left = left.subspan(1)) {
      moved -= left[0].iov_len;
    }
    if (moved > 0)
      left[0] = {static_cast<char*>(left[0].iov_base) + moved, left[0].iov_len - moved};
  }
}

class BareTcp {
 public:
  BareTcp() { fcntl(out_.get(), F_SETFL, 0); }

  void move(const std::vector<iovec>& from, const std::vector<iovec>& to) const {
    const std::jthread writer(move_all, out_.get(), from, writev);
    move_all(in_.get(), to, readv);
  }

 private:
  Descriptor accept_one() const {
    fcntl(listener_.get(), F_SETFL, 0);
    return {accept(listener_.get(), nullptr, nullptr), "accept"};
  }

  Descriptor listener_ = listen_on({"127.0.0.1", 0});
  Descriptor out_ = begin_connect(*resolve({"127.0.0.1", local_port(listener_)}));
  Descriptor in_ = accept_one();
};

void require_ok(const std::string& result) {
  if (result != kOk) throw TransferError(result);
}

double seconds(const std::function<void()>& work) {
  const Clock::time_point start = Clock::now();
  work();
  return std::chrono::duration<double>(Clock::now() - start).count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// One prompt in place on both sides.
struct Bench {
  explicit Bench(const Case& what, const Placement& from = {}, const Placement& to = {})
      : prefill(what.from, from),
        decode(what.to, to),
        source(place(what.from, 1, what.tokens)),
        target(place(what.to, 1, what.tokens)) {
    prefill.write(source);
  }

  double gigabytes() const {
    return static_cast<double>(decode.pools()[0].layout().bytes_per_row() * target.tokens) / 1e9;
  }

  // From the offer to the release, with everything that a request costs but the connection.
  double move(Ends& ends) const {
    return seconds([&] {
      const std::uint64_t room = ends.next_room();
      const Transfers sent = prefill.offer_all(*ends.sender, room, source);
      require_ok(outcome(decode.expect(*ends.receiver, {ends.address()}, room, target)));
      require_ok(outcome(sent));
    });
  }

  Group prefill;
  Group decode;
  Prompt source;
  Prompt target;
};

// Those that the command line names, or else all.
std::vector<std::string> chosen_modes;

// The two take turns, and the ratio is the median of those of the rounds.
void compare(Bench& bench, const char* transport, const char* baseline,
             const std::function<void()>& move_bare) {
  if (std::ranges::count(chosen_modes, transport) == 0) return;
  Ends ends(transport);
  bench.move(ends);
  require_ok(bench.decode.take(bench.target));
  move_bare();
  require_ok(bench.decode.take(bench.target));

  std::vector<double> ours;
  std::vector<double> bare;
  std::vector<double> ratios;
  for (int round = 0; round < kRounds; ++round) {
    ours.push_back(bench.gigabytes() / bench.move(ends));
    bare.push_back(bench.gigabytes() / seconds(move_bare));
    ratios.push_back(ours.back() / bare.back());
  }
  require_ok(bench.decode.take(bench.target));
  const auto [least, most] = std::ranges::minmax(ratios);
  std::printf("%-14s %-10s %6.2f   %-17s %6.2f   %.2f (%.2f to %.2f)\n",
              bench.decode.shape().preset.c_str(), transport, median(ours), baseline, median(bare),
              median(ratios), least, most);
}

void compare_layout(const char* preset, std::uint64_t layers) {
  const Shape shape{preset, layers};
  const std::uint64_t page_bytes = make_layout({preset, layers, "", 1, 1}, {}).bytes_per_row() * 64;
  Bench bench(with_pools({shape, shape, kBytes / page_bytes * 64}));
  const std::vector<iovec> from = whole_pages(bench.prefill.pools()[0], bench.source);
  const std::vector<iovec> to = whole_pages(bench.decode.pools()[0], bench.target);
  const BareTcp tcp;
  compare(bench, "tcp", "writev and readv", [&] { tcp.move(from, to); });
  compare(bench, "tls", "writev and readv", [&] { tcp.move(from, to); });
  for (const auto& [mode, provider] : {std::pair("fabric", "tcp"), {"fabric_shm", "shm"}}) {
    BareFabric bare(provider, bench.prefill.pools()[0].memory(), bench.decode.pools()[0].memory());
    compare(bench, mode, "fi_read", [&] { bare.move(from, to); });
  }
  compare(bench, "shm", "scattered memcpy", [&] {
    for (std::size_t page = 0; page < to.size(); ++page) {
      std::memcpy(to[page].iov_base, from[page].iov_base, to[page].iov_len);
    }
  });
}

void move_reported_crash() {
  const Case crash = reported_crash(61);
  std::printf("\nAll 61 layers, %s:\n", crash.describe().c_str());
  for (const std::string& transport : chosen_modes) {
    Ends ends(transport);
    ends.prefill_place.share_copies = true;
    Bench bench(crash, ends.prefill_place, ends.decode_place);
    const double taken = bench.move(ends);
    require_ok(bench.decode.take(bench.target));
    std::printf("  %s: %.2f GB in %.2f s, every byte in its place\n", transport.c_str(),
                bench.gigabytes(), taken);
  }
}

}  // namespace
}  // namespace baton::kv::test

int main(int count, char** arguments) {
  using namespace baton::kv::test;
  try {
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    const bool crash = count > 1 && std::string_view(arguments[1]) == "crash";
    chosen_modes.assign(arguments + (crash ? 2 : 1), arguments + count);
    if (chosen_modes.empty()) chosen_modes = modes();
    if (crash) {
      move_reported_crash();
      return 0;
    }
    std::printf("Layout         Ours         GB/s   Baseline            GB/s   Ratio\n");
    compare_layout("gqa-nhd", 36);
    for (const char* preset : {"mla", "mla-fp8", "deepseek-v3.2"}) compare_layout(preset, 61);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
