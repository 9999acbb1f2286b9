// Reads an engine's embeddings or ranks into one JSON value for each input, in the inputs' order.

#include "baton/base/base64.h"
#include "baton/base/json_fields.h"
#include "baton/base/json_writer.h"
#include "baton/base/text.h"

#include "replies.h"

namespace baton::engines {
namespace {

std::string pack_floats(std::span<const Json> numbers) {
  std::vector<float> floats;
  floats.reserve(numbers.size());
  for (const Json& number : numbers) floats.push_back(static_cast<float>(*number.number()));
  return encode_base64(bytes_of(std::span<const float>(floats)));
}

std::string read_embedding(Json embedding, const generation::PoolingOptions& options) {
  const std::vector<Json> numbers = embedding.items();
  // An engine writes NaN as null.
  if (!std::ranges::all_of(numbers, [](Json each) { return each.number().has_value(); }))
    throw_upstream("an embedding holds something other than numbers");
  const std::string_view packed = options.wants_base64 ? embedding.string().value_or("") : "";
  const std::size_t count = numbers.size() + packed.substr(0, packed.find('=')).size() * 3 / 16;
  if (count == 0) throw_upstream("an input has no embedding");
  if (count != options.dimensions.value_or(count))
    reject_field("dimensions", fmt::format("was not honoured: the model gives {}", count));
  // Older releases of SGLang ignore encoding_format.
  if (options.wants_base64 && packed.empty()) return '"' + pack_floats(numbers) + '"';
  return embedding.text();
}

// vLLM's name for it, and then SGLang's.
std::string read_score(Json result) {
  const Json score =
      result["relevance_score"].is_set() ? result["relevance_score"] : result["score"];
  if (!score.number()) throw_upstream("a document has no score");
  return score.text();
}

class PoolingReader final : public JsonLegReader {
 public:
  explicit PoolingReader(const Job& job) : job_(job) {}

  Frame read_event(Json reply) override {
    const bool embeds = job_.task == generation::Task::embed;
    const std::vector<Json> results =
        (reply.is_array() ? reply : reply[embeds ? "data" : "results"]).items();
    if (results.size() != job_.choices)
      throw_upstream(fmt::format("it gave {} results for {} inputs", results.size(), job_.choices));

    Frame frame{.finish = generation::FinishReason::stop, .last = true};
    std::vector<std::string>& values = frame.output.relayed;
    values.resize(results.size());
    std::size_t tokens = reply["usage"]["prompt_tokens"].unsigned_integer().value_or(0);
    for (const Json& result : results) {
      const auto index = result["index"].unsigned_integer();
      if (!index || *index >= values.size() || !values[*index].empty())
        throw_upstream("a result has no index of its own");
      values[*index] =
          embeds ? read_embedding(result["embedding"], *job_.pooling) : read_score(result);
      tokens += result["meta_info"]["prompt_tokens"].unsigned_integer().value_or(0);
    }
    if (tokens > 0) frame.prompt_tokens = tokens;
    return frame;
  }

 private:
  const Job& job_;
};

}  // namespace

std::unique_ptr<JsonLegReader> make_pooling_reader(const Leg& leg) {
  return std::make_unique<PoolingReader>(leg.job);
}

}  // namespace baton::engines
