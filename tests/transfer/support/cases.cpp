#include "cases.h"

#include <array>
#include <random>

#include "transports/route.h"

namespace baton::kv::test {
namespace {

using std::to_string;

constexpr std::array kPresets{"gqa-nhd", "gqa-hnd",       "mla",
                              "mla-fp8", "deepseek-v3.2", "deepseek-v3.2-bf16"};

Case draw(std::mt19937& random) {
  const auto one_of = [&](std::initializer_list<std::uint64_t> values) {
    return values.begin()[random() % values.size()];
  };
  const auto shape = [&](const std::string& preset) {
    return Shape{preset, 3, one_of({1, 1, 2, 4, 16}), one_of({1, 1, 2, 3}), one_of({1, 7, 16, 64})};
  };
  const std::string preset = kPresets[random() % kPresets.size()];
  Case drawn{shape(preset), shape(preset.starts_with("gqa") ? kPresets[random() % 2] : preset),
             1 + random() % 150};
  // A link joins every two shards.
  if (drawn.from.tp == 16) drawn.to.tp = std::min<std::uint64_t>(drawn.to.tp, 2);
  const std::uint64_t page = drawn.to.page_tokens;
  drawn.first_token = one_of({0, 0, random() % drawn.tokens / page * page});
  return drawn;
}

std::string describe_shape(const Shape& shape) {
  return shape.preset + " TP " + to_string(shape.tp) + " x PP " + to_string(shape.stages) +
         ", page " + to_string(shape.page_tokens);
}

void plan_link_bursts(const Pool& from, const Prompt& source, const Pool& to, const Prompt& target,
                      std::uint64_t slot_bytes, std::uint64_t max_blocks,
                      std::vector<BurstMove>& moves) {
  std::vector<Strip> read;
  std::vector<Strip> written;
  std::uint64_t bytes_per_row = 0;
  for (const Slice& slice : plan_link(from.layout(), to.layout(), 0)) {
    read.emplace_back(from.layout(), from.memory().address(), slice.sender_plane, slice.heads);
    written.emplace_back(to.layout(), to.memory().address(), slice.receiver_plane, slice.heads);
    bytes_per_row += read.back().bytes_per_row();
  }
  const PageList sources{source.pages, 0, from.layout().page_tokens};
  const PageList targets{target.pages, target.first_token / to.layout().page_tokens,
                         to.layout().page_tokens};
  if (read.empty()) return;
  const std::uint64_t step = max_data_rows(bytes_per_row, sources.page_rows, targets.page_rows);
  for (std::uint64_t row = target.first_token; row < target.tokens; row += step) {
    const std::vector<Frame> frames =
        cut_frames(read, {row, std::min(row + step, target.tokens)},
                   std::max(sources.page_rows, targets.page_rows), slot_bytes);
    moves.push_back({frames,
                     {read, sources, frames, max_blocks},
                     {written, targets, frames, max_blocks},
                     {read, sources, frames, max_blocks, written},
                     {written, targets, frames, max_blocks, read}});
  }
}

}  // namespace

std::string Case::describe() const {
  return "tokens " + to_string(first_token) + " to " + to_string(tokens) + " from " +
         describe_shape(from) + " into " + describe_shape(to);
}

Case with_pools(Case plain) {
  for (Shape* shape : {&plain.from, &plain.to}) {
    shape->page_count = plain.tokens / shape->page_tokens + 3;
  }
  return plain;
}

std::vector<Case> sweep(std::size_t random) {
  std::vector<Case> cases;
  for (const char* preset : kPresets) {
    for (const std::uint64_t tokens : {0, 1, 63, 64, 65}) {
      cases.push_back(with_pools({{preset}, {preset}, tokens}));
    }
    cases.push_back(with_pools({{preset}, {preset}, 200, 128}));
    cases.push_back(with_pools({{preset}, {preset}, 100, 100}));
  }
  std::mt19937 generator(1);
  while (random-- > 0) cases.push_back(with_pools(draw(generator)));
  return cases;
}

Case reported_crash(std::uint64_t layers, std::uint64_t tokens) {
  return with_pools({{"deepseek-v3.2", layers, 8, 2}, {"deepseek-v3.2", layers}, tokens});
}

std::vector<BurstMove> plan_bursts(const Group& from, const Prompt& source, const Group& to,
                                   const Prompt& target, std::uint64_t slot_bytes,
                                   std::uint64_t max_blocks) {
  std::vector<BurstMove> moves;
  if (target.first_token == target.tokens) return moves;
  for (const Pool& sender : from.pools()) {
    for (const Pool& receiver : to.pools()) {
      plan_link_bursts(sender, source, receiver, target, slot_bytes, max_blocks, moves);
    }
  }
  return moves;
}

}  // namespace baton::kv::test
