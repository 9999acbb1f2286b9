#include "baton/reply/size.h"

namespace baton::reply {
namespace {

// An entry's keys and its value. Its token is written as text, and again as a list of bytes.
constexpr std::size_t kEntryBytes = 48;
constexpr std::size_t kBytesPerTokenByte = 5;
constexpr std::size_t kUsualTokenBytes = 4;

}  // namespace

OutputSize measure_output(std::span<const TokenId> tokens,
                          std::span<const generation::TokenLogprobs> logprobs,
                          const tokenizer::Tokenizer& tokenizer) {
  OutputSize size{.kept_bytes = tokens.size_bytes() + logprobs.size_bytes()};
  for (const TokenId token : tokens) size.kept_bytes += tokenizer.bytes(token).size();
  const auto add = [&](const generation::Logprob& entry) {
    size.logprob_bytes += kEntryBytes + kBytesPerTokenByte * tokenizer.bytes(entry.token).size();
  };
  for (const auto& [chosen, likeliest] : logprobs) {
    add(chosen);
    for (const generation::Logprob& other : likeliest) add(other);
  }
  return size;
}

Error whole_reply_is_too_large() {
  return {
      .kind = ErrorKind::invalid,
      .message = fmt::format("the reply would be over the limit of {} bytes for one that is not "
                             "streamed; set 'stream', or ask for fewer choices, tokens or logprobs",
                             kMaxWholeReplyBytes),
      .param = "stream",
      .code = "reply_too_large"};
}

void require_room_for_scores(const generation::Sampling& sampling, std::size_t prompt_tokens) {
  const std::size_t entries = prompt_tokens * (1 + *sampling.logprobs);
  if (entries * (kEntryBytes + kBytesPerTokenByte * kUsualTokenBytes) <= kMaxWholeReplyBytes)
    return;
  throw Failure(
      {ErrorKind::invalid,
       fmt::format("the prompts' logprobs would be over the limit of {} bytes; send fewer "
                   "prompts at once, or ask for fewer 'logprobs'",
                   kMaxWholeReplyBytes),
       "logprobs", "reply_too_large"});
}

void require_room_for_logprobs(const generation::Sampling& sampling, std::size_t choices) {
  if (!sampling.logprobs || !sampling.max_tokens) return;
  const std::size_t entries = choices * *sampling.max_tokens * (1 + *sampling.logprobs);
  if (entries * (kEntryBytes + kBytesPerTokenByte * kUsualTokenBytes) > 8 * kMaxWholeReplyBytes)
    throw Failure(whole_reply_is_too_large());
}

}  // namespace baton::reply
