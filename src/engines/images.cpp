#include "baton/engines/images.h"

#include <algorithm>

#include "baton/base/budget.h"
#include "baton/base/text.h"

#include "digest.h"

namespace baton::engines {
namespace {

using Ids = std::span<const TokenId>;

constexpr std::size_t kRoutingDigits = 8;
// Stands beside an image in the place of a token: another image, or an end of the prompt.
constexpr TokenId kNoText = -1;
// The table starts over past this, which takes some 16 MB. A shape counts as several runs.
constexpr std::size_t kMaxRuns = 1 << 20;
constexpr std::size_t kRunsPerShape = 12;

// Where one of our stretches of text lies in the engine's prompt. Its first and its last token may
// have become a part of the images beside it.
struct TextMatch {
  std::size_t begin = 0;
  std::size_t end = 0;
  bool lacks_first = false;
  bool lacks_last = false;
};

std::optional<TextMatch> match_at(Ids text, Ids theirs, std::size_t at, bool lacks_first) {
  if (at > theirs.size()) return std::nullopt;
  text = text.subspan(lacks_first ? 1 : 0);
  const std::size_t same = std::ranges::mismatch(text, theirs.subspan(at)).in1 - text.begin();
  if (same + 1 < text.size()) return std::nullopt;
  return TextMatch{at, at + same, lacks_first, same < text.size()};
}

// Only its start is searched for, so that the time stays linear.
std::optional<TextMatch> find_text(Ids text, Ids theirs, std::size_t from) {
  constexpr std::size_t kSearched = 8;
  const std::size_t skipped = text.size() > 2 ? 1 : 0;
  const Ids start = text.subspan(skipped, std::min(text.size() - 2 * skipped, kSearched));
  const auto found = std::ranges::search(theirs.subspan(from), start);
  if (found.size() != start.size()) return std::nullopt;
  const std::size_t at = found.begin() - theirs.begin();
  const bool lacks_first = skipped > 0 && (at == from || theirs[at - 1] != text[0]);
  return match_at(text, theirs, lacks_first ? at : at - skipped, lacks_first);
}

std::optional<TextMatch> match_ending(Ids text, Ids theirs, std::size_t from) {
  const std::size_t rest = theirs.size() - from;
  if (text.size() <= rest && std::ranges::equal(text, theirs.last(text.size())))
    return TextMatch{theirs.size() - text.size(), theirs.size()};
  if (text.size() > rest + 1) return std::nullopt;
  return match_at(text, theirs, theirs.size() + 1 - text.size(), /*lacks_first=*/true);
}

// The text that follows an image.
Ids text_after(const ImagePrompt& prompt, std::size_t image) {
  const bool is_last = image + 1 == prompt.images.size();
  return Ids(prompt.ids)
      .first(is_last ? prompt.ids.size() : prompt.images[image + 1].position)
      .subspan(prompt.images[image].position + 1);
}

}  // namespace

std::string image_label(const generation::Digest& content, std::string_view salt) {
  const std::string_view bytes(content.data(), content.size());
  return fmt::format("{}-{}", sha256_hex(bytes).substr(0, kRoutingDigits),
                     hmac_sha256_hex(bytes, salt));
}

TokenId routing_id_of(std::string_view label) {
  const auto number = parse_whole<std::uint32_t>(label.substr(0, kRoutingDigits), 16);
  return static_cast<TokenId>(number.value_or(0) | 0x80000000);
}

ImageExpansions::Expanded ImageExpansions::expand(const ImagePrompt& prompt) const {
  Expanded result;
  std::vector<TokenId>& ids = result.ids;
  Ids text = Ids(prompt.ids).first(prompt.images[0].position);
  const std::scoped_lock lock(mutex_);
  for (std::size_t index = 0; const ImagePrompt::Image& image : prompt.images) {
    const Ids next = text_after(prompt, index++);
    const Expansion* known =
        find(image.shape, text.empty() ? kNoText : text.back(), next.empty() ? kNoText : next[0]);
    if (known != nullptr && known->before && !text.empty()) text = text.first(text.size() - 1);
    ids.insert(ids.end(), text.begin(), text.end());
    text = next.subspan(known != nullptr && known->after && !next.empty() ? 1 : 0);
    if (known == nullptr) {
      ids.push_back(image.routing_id);
      result.unknown.push_back(index - 1);
      continue;
    }
    for (const auto& [id, count] : known->runs) {
      Budget::charge_copy(count * sizeof(TokenId));
      ids.insert(ids.end(), count, id.value_or(image.routing_id));
    }
  }
  ids.insert(ids.end(), text.begin(), text.end());
  return result;
}

// Of those that fit between these tokens, the one that replaces the most.
const ImageExpansions::Expansion* ImageExpansions::find(std::uint64_t shape, TokenId before,
                                                        TokenId after) const {
  const auto known = by_shape_.find(shape);
  if (known == by_shape_.end()) return nullptr;
  const auto fit = [&](const Expansion& each) {
    if ((each.before && each.before != before) || (each.after && each.after != after)) return -1;
    return (each.before ? 1 : 0) + (each.after ? 1 : 0);
  };
  const Expansion& best = *std::ranges::max_element(known->second, {}, fit);
  return fit(best) >= 0 ? &best : nullptr;
}

void ImageExpansions::learn(const ImagePrompt& prompt, const ExpandedPrompt& theirs) {
  const bool has_spans = !theirs.images.empty();
  if (has_spans && theirs.images.size() != prompt.images.size()) return;
  auto before = match_at(Ids(prompt.ids).first(prompt.images[0].position), theirs.ids, 0, false);
  for (std::size_t index = 0; before && index < prompt.images.size(); ++index) {
    auto [begin, end] =
        has_spans ? theirs.images[index] : ExpandedPrompt::Span{before->end, before->end + 1};
    const Ids text = text_after(prompt, index);
    const bool is_last = index + 1 == prompt.images.size();
    // A token that two images share counts for the second, whose start it is.
    if (has_spans && !is_last) end = std::min(end, theirs.images[index + 1].begin);
    if (begin < before->end || end <= begin || end > theirs.ids.size() ||
        (text.empty() && !has_spans && !is_last))
      return;
    const auto after = (is_last ? match_ending : find_text)(text, theirs.ids, end);
    if (!after) return;

    const auto& [position, shape, routing_id] = prompt.images[index];
    const Ids ids = Ids(theirs.ids).first(after->begin).subspan(before->end);
    Expansion expansion{
        .runs = to_runs(ids, has_spans ? std::optional(begin - before->end) : std::nullopt)};
    if (before->lacks_last) expansion.before = prompt.ids[position - 1];
    if (after->lacks_first) expansion.after = text[0];
    if (index > 0 && text_after(prompt, index - 1).empty()) expansion.before = kNoText;
    if (!is_last && text.empty()) expansion.after = kNoText;
    add(shape, std::move(expansion));
    before = after;
  }
}

// `start` is the position that is marked. With none, the token of the longest run is the image's.
std::vector<ImageExpansions::Run> ImageExpansions::to_runs(Ids ids,
                                                           std::optional<std::size_t> start) {
  std::vector<Run> runs;
  for (std::size_t at = 0; at < ids.size(); ++at) {
    const auto id = at == start ? std::nullopt : std::optional(ids[at]);
    if (runs.empty() || runs.back().id != id) runs.push_back({id});
    ++runs.back().count;
  }
  if (start) return runs;
  const std::optional<TokenId> image_token = std::ranges::max(runs, {}, &Run::count).id;
  for (Run& run : runs) {
    if (run.id == image_token) run.id.reset();
  }
  return runs;
}

void ImageExpansions::add(std::uint64_t shape, Expansion expansion) {
  constexpr std::size_t kMaxVariants = 8;
  const std::scoped_lock lock(mutex_);
  if (runs_added_ > kMaxRuns) {
    by_shape_.clear();
    runs_added_ = 0;
  }
  // A shape is never left with no expansion, not even if memory runs out.
  const auto found = by_shape_.find(shape);
  std::vector<Expansion> variants =
      found == by_shape_.end() ? std::vector<Expansion>() : found->second;
  const std::size_t replaced = std::erase_if(variants, [&](const Expansion& each) {
    return each.before == expansion.before && each.after == expansion.after;
  });
  if (variants.size() == kMaxVariants) variants.erase(variants.begin());
  if (replaced == 0) runs_added_ += kRunsPerShape + expansion.runs.size();
  variants.push_back(std::move(expansion));
  by_shape_.insert_or_assign(shape, std::move(variants));
}

void ImageExpansions::forget(const ImagePrompt& prompt) {
  const std::scoped_lock lock(mutex_);
  for (const ImagePrompt::Image& image : prompt.images) by_shape_.erase(image.shape);
}

}  // namespace baton::engines
