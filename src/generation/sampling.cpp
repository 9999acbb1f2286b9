#include "baton/generation/sampling.h"

#include "baton/base/text.h"

namespace baton::generation {
namespace {

constexpr std::size_t kMaxBiases = 1024;

std::vector<LogitBias> read_logit_bias(const JsonFields& fields, std::size_t vocab_size) {
  std::vector<LogitBias> biases;
  if (!fields.object("logit_bias")) return biases;
  for (const auto& [key, value] : fields["logit_bias"].members()) {
    if (biases.size() == kMaxBiases)
      fields.reject("logit_bias", fmt::format("must have at most {} entries", kMaxBiases));
    const auto token = parse_whole<std::size_t>(key);
    if (!token || *token >= vocab_size) {
      fields.reject("logit_bias", fmt::format("must have token ids from 0 to {} as keys, not '{}'",
                                              vocab_size - 1, excerpt(key)));
    }
    const auto bias = value.number();
    if (!bias || *bias < -100 || *bias > 100) {
      fields.reject("logit_bias", "must have numbers from -100 to 100 as values");
    }
    biases.push_back({static_cast<TokenId>(*token), *bias});
  }
  return biases;
}

}  // namespace

void read_sampling(const JsonFields& fields, std::size_t vocab_size, Sampling& sampling) {
  const auto read = [&](std::string_view key, double min, double max, double& setting) {
    setting = fields.number(key, min, max).value_or(setting);
  };
  read("temperature", 0, 100, sampling.temperature);
  read("top_p", 0, 1, sampling.top_p);
  read("min_p", 0, 1, sampling.min_p);
  read("frequency_penalty", -2, 2, sampling.frequency_penalty);
  read("presence_penalty", -2, 2, sampling.presence_penalty);
  read("repetition_penalty", 0.01, 2, sampling.repetition_penalty);

  // Clients write "off" as 0 or as -1.
  if (const auto top_k = fields.integer("top_k", -1)) {
    sampling.top_k = *top_k > 0 ? std::optional<std::size_t>(*top_k) : std::nullopt;
  }
  // OpenAI takes a top_p of 0 to mean the likeliest token alone. Engines refuse it.
  if (sampling.top_p == 0) {
    sampling.top_p = 1;
    sampling.top_k = 1;
  }

  // These replace the model's defaults even when absent, since engines take none for them.
  sampling.ignore_eos = fields.boolean("ignore_eos").value_or(false);
  sampling.stop_token_ids = fields.token_ids("stop_token_ids", vocab_size);
  sampling.logit_bias = read_logit_bias(fields, vocab_size);
}

}  // namespace baton::generation
