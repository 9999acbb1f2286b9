// Three lines: our prompt, in which a digit is an image of that shape; the engine's; and a byte for
// each start and each end of its images.

#include <algorithm>

#include "baton/engines/images.h"

#include "fuzzer.h"

namespace baton::fuzz {

void consume(std::string_view input) {
  const std::string_view ours = take_part(input, "\n");
  const std::string_view theirs = take_part(input, "\n");
  engines::ImagePrompt prompt{{ours.begin(), ours.end()}};
  for (std::size_t at = 0; at < ours.size(); ++at) {
    if (ours[at] >= '0' && ours[at] <= '9')
      prompt.images.push_back({at, static_cast<std::uint64_t>(ours[at]), -2});
  }
  if (prompt.images.empty()) return;
  engines::ExpandedPrompt expanded{{theirs.begin(), theirs.end()}};
  while (!input.empty())
    expanded.images.push_back({take_choice(input, 99), take_choice(input, 99)});

  engines::ImageExpansions known;
  known.learn(prompt, expanded);
  require(std::ranges::count(known.expand(prompt).ids, -2) >= std::ssize(prompt.images),
          "each image is marked");
}

}  // namespace baton::fuzz
