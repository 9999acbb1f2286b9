#include "fuzz_target.h"

#include <filesystem>
#include <fstream>

#include "baton/transfer/presets.h"

#include "checks.h"
#include "gpu/launches.h"
#include "plan.h"
#include "progress.h"
#include "wire/messages.h"

namespace baton::kv::test {
namespace {

// Unlike a mapping, it has a sanitizer's guards at its ends.
class HeapMemory final : public Memory {
 public:
  explicit HeapMemory(std::vector<std::byte> bytes)
      : Memory(address_of(bytes.data()), bytes.size()), bytes_(std::move(bytes)) {}

 private:
  std::vector<std::byte> bytes_;
};

const Pool& own_pool() {
  static const Layout layout = make_layout({"gqa-hnd", 1, "model", 4, 2}, {1, 2});
  static const Pool pool(layout,
                         std::make_shared<HeapMemory>(std::vector<std::byte>(layout.check())));
  return pool;
}

// Copies the peer's first and last page.
void read_from(const Layout& layout) {
  static const auto memory = std::make_shared<HeapMemory>(std::vector<std::byte>(64 << 10));
  const Pool peer(layout, memory);
  const Layout& own = own_pool().layout();
  const std::vector<Slice> slices = plan_link(layout, own);
  const RowRange rows{0, std::min(layout.page_rows(), own.page_rows()) * 2};
  const std::array<PageId, 2> theirs{static_cast<PageId>(layout.page_count - 1), 0};
  const std::array<PageId, 2> ours{1, 0};
  const std::vector<Tile> from = cut_tiles({theirs, 0, layout.page_rows()}, rows, own.page_rows());
  const std::vector<Tile> to = cut_tiles({ours, 0, own.page_rows()}, rows, layout.page_rows());
  std::vector<Strip> strips;
  for (const Slice& slice : slices) {
    const Strip source(layout, memory->address(), slice.sender_plane, slice.heads);
    strips.emplace_back(own, own_pool().memory().address(), slice.receiver_plane, slice.heads);
    for (std::size_t tile = 0; tile < to.size(); ++tile) {
      copy_rows({source, from[tile], false}, {strips.back(), to[tile], false});
    }
  }
  cut_frames(strips, rows, layout.page_rows(), 4096);
  check_coverage(own, slices);
}

}  // namespace

std::vector<std::string> sample_messages() {
  const AttemptId id{1, 2};
  const Layout peer = make_layout({"gqa-nhd", 1, "model", 2, 8}, {});
  const std::vector<Message> messages{
      Hello{.nonce = "nonce"},
      Refuse{1, "reason"},
      Proof{"proof"},
      Expect{id, {1, 20, 3, 4}, 0, peer, {"shm", "tcp"}, {{"fabric", "reason"}}},
      Accept{id,
             peer,
             "shm",
             "reasons",
             {.ipc = {"host", 1, {{1, 2, "handle"}}}, .fabric = {.pages = {{1, 2, 3, 4}}}}},
      Start{id},
      Data{id, 0, 2, 0, 4, 64, {1, 0}},
      Join{id, 3, "id"},
      Ready{id},
      Go{id},
      Taken{id},
      Seal{id, "metadata"},
      Done{id},
      Renew{1},
      Noted{1},
      Ask{1, "key"},
      Turn{id},
      Share{id, 1}};
  std::vector<std::string> samples;
  samples.reserve(messages.size());
  for (const Message& message : messages) samples.push_back(encode(message).substr(4));
  return samples;
}

bool consume_message(std::string_view bytes) {
  try {
    const Message message = decode(bytes);
    if (encode(message).substr(4) != bytes) std::abort();
    if (const auto* accept = std::get_if<Accept>(&message)) read_from(accept->layout);
    if (const auto* data = std::get_if<Data>(&message)) {
      const RowRange rows{data->first_row, data->first_row + data->rows};
      Progress(3, {0, 8}).advance({data->first_slice, data->slices, rows}, 4);
    }
    if (const auto* expect = std::get_if<Expect>(&message)) {
      expect->layout.check();
      plan_link(own_pool().layout(), expect->layout);
      check_manifest(expect->layout, expect->manifest);
    }
    return true;
  } catch (const TransferError&) {
    return false;
  }
}

}  // namespace baton::kv::test

// NOLINTBEGIN(readability-identifier-naming): libFuzzer names these.

// Seeds the corpus, whose folder is the last argument.
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  const std::filesystem::path corpus = (*arguments)[*count - 1];
  if (!std::filesystem::is_directory(corpus)) return 0;
  int index = 0;
  for (const std::string& sample : baton::kv::test::sample_messages()) {
    std::ofstream(corpus / ("sample-" + std::to_string(index++))) << sample;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  baton::kv::test::consume_message({bytes, size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
