// OpenAI's embeddings, and Cohere's and Jina's rerank.

#include "baton/api/pooling.h"
#include "baton/base/budget.h"
#include "baton/base/json_writer.h"

#include "blank.h"

namespace baton::api {
namespace {

using generation::Task;

// Fewer ids could spell a text in two vocabularies by chance.
constexpr std::size_t kLeastTellingIds = 8;

std::string to_json_string(std::string_view text) {
  std::string json;
  JsonWriter(json).value(text);
  return json;
}

class PoolingReader {
 public:
  PoolingReader(Task task, const JsonFields& body, const chat::Model& model,
                const tokenizer::Tokenizer* client_tokenizer)
      : body_(body), model_(model), client_tokenizer_(client_tokenizer) {
    request_.terms = {task, std::string(body.required_string("model"))};
    request_.cache_salt = read_cache_salt(body);
    request_.priority = body.integer("priority", -JsonFields::kMaxInt).value_or(0);
    options_.add_special_tokens = body.boolean("add_special_tokens");
    options_.truncate_prompt_tokens = body.integer("truncate_prompt_tokens", -1);
    if (options_.truncate_prompt_tokens == 0) body.reject("truncate_prompt_tokens", "cannot be 0");
    if (options_.add_special_tokens != false) model.tokenizer().add_special_tokens(special_tokens_);
  }

  PoolingRequest read_embeddings() && {
    const std::string_view format = body_.string("encoding_format").value_or("float");
    if (format != "float" && format != "base64")
      body_.reject("encoding_format", "must be float or base64");
    options_.wants_base64 = format == "base64";
    options_.dimensions = body_.integer("dimensions", 1);

    std::vector<Json> batch = body_["input"].items();
    request_.terms.is_list = body_["input"].is_array() && (batch.empty() || !batch[0].number());
    if (!request_.terms.is_list) batch = {body_["input"]};
    check_count("input", batch);
    for (const Json& input : batch) {
      if (input.type() != batch[0].type() || (!input.string() && !input.is_array()))
        reject_input("must be a text or a list of token ids, and all inputs must be of one kind");
      if (input.string() == "" || (input.is_array() && input.items().empty()))
        reject_input("must not be empty");
      if (input.string()) add_text(*input.string());
      if (input.is_array()) add_ids(input);
    }
    return std::move(request_);
  }

  PoolingRequest read_rerank() && {
    const std::string_view query = body_.required_string("query");
    if (query.empty()) body_.reject("query", "must not be empty");
    options_.query = to_json_string(query);
    if (const auto text = body_.string("instruction")) options_.instruction = to_json_string(*text);
    options_.max_tokens_per_doc = body_.integer("max_tokens_per_doc", 1);
    if (!is_blank(body_["rank_fields"]) && body_["rank_fields"].text() != R"(["text"])")
      body_.reject("rank_fields", "is not supported: a document is ranked by its text");
    if (const auto top_n = body_.integer("top_n", 0); top_n > 0) request_.terms.top_n = *top_n;

    const std::vector<Json> documents = body_.array("documents");
    check_count("documents", documents);
    const bool repeats_them = body_.boolean("return_documents").value_or(true);
    const PoolingInput asked = measure(query);
    for (const Json& document : documents) {
      const auto text = (document.is_object() ? document["text"] : document).string();
      if (!text) reject_input("must be a text, or an object with a 'text'");
      PoolingInput& input = add_text(*text);
      const std::size_t most = options_.max_tokens_per_doc.value_or(SIZE_MAX / 2);
      input.tokens = std::min(input.tokens, most + special_tokens_.size()) + asked.tokens;
      input.most_tokens = std::min(input.most_tokens, most) + asked.most_tokens;
      if (!repeats_them) continue;
      request_.terms.documents.push_back(
          document.is_object() ? document.text() : fmt::format(R"({{"text":{}}})", input.json));
    }
    return std::move(request_);
  }

 private:
  void check_count(std::string_view key, std::span<const Json> inputs) const {
    if (!body_[key].is_set()) body_.reject(key, "is required");
    if (inputs.empty() || inputs.size() > kMaxPoolingInputs)
      body_.reject(key, fmt::format("must have from 1 to {} entries", kMaxPoolingInputs));
  }

  std::string next_field() const { return request_.terms.field_of(request_.inputs.size()); }
  [[noreturn]] void reject_input(std::string_view problem) const {
    reject_field(next_field(), problem);
  }

  // Inputs are seldom sent twice, so they stay out of the tokenizer's cache.
  PoolingInput measure(std::string_view text) const {
    if (!model_.can_tokenize())
      return {.tokens = model_.count_tokens(text, ""), .most_tokens = text.size()};
    // A long text is only counted as far as it takes to refuse or to cut it.
    std::size_t size = std::min(text.size(), Budget::max_text_bytes() / 4);
    while (size < text.size() && is_continuation(text[size])) ++size;
    const std::string_view start = text.substr(0, size);
    const std::size_t tokens = value_or_throw(model_.tokenizer().encode(start)).size();
    return {.tokens = tokens, .most_tokens = start.size() < text.size() ? text.size() : tokens};
  }

  PoolingInput& add_text(std::string_view text) {
    PoolingInput input = measure(text);
    input.json = to_json_string(text);
    input.tokens += special_tokens_.size();
    return request_.inputs.emplace_back(std::move(input));
  }

  // LangChain sends the ids of OpenAI's own tokenizer by default.
  void add_ids(Json list) {
    const auto read = [&](std::size_t size) {
      return body_.token_ids_in(next_field(), list, size);
    };
    // The first input decides for all, since an engine takes no mix of texts and ids.
    if (request_.inputs.empty())
      are_models_ids_ = options_.add_special_tokens == false || is_wrapped(read(INT32_MAX));
    if (!are_models_ids_ && client_tokenizer_ != nullptr) {
      const std::vector<TokenId> ids = read(client_tokenizer_->size());
      for (const TokenId id : ids) Budget::charge_copy(client_tokenizer_->bytes(id).size());
      add_text(client_tokenizer_->decode(ids, /*skip_special=*/false));
      return;
    }
    if (!are_models_ids_ && are_foreign(read(INT32_MAX))) {
      reject_input(
          "holds the ids of another tokenizer than the model's. In LangChain, set "
          "check_embedding_ctx_length=False, or have the operator set the model's "
          "client_tokenizer. To send such ids on purpose, set add_special_tokens to false");
    }
    const std::vector<TokenId> ids = read(model_.vocab_size());
    PoolingInput& input = request_.inputs.emplace_back("", ids.size(), ids.size());
    JsonWriter(input.json).value(ids);
  }

  // Whether they begin or end as the model's tokenizer has an input do.
  bool is_wrapped(std::span<const TokenId> ids) const {
    return !special_tokens_.empty() &&
           (ids.front() == special_tokens_.front() || ids.back() == special_tokens_.back());
  }

  // The model's own ids for a text give that text, and the text gives them again.
  bool are_foreign(std::span<const TokenId> ids) const {
    constexpr std::size_t kMostTried = 256;
    if (special_tokens_.empty()) return false;
    if (std::cmp_greater_equal(std::ranges::max(ids), model_.vocab_size())) return true;
    if (ids.size() < kLeastTellingIds) return false;
    ids = ids.first(std::min(ids.size(), kMostTried));
    const auto again = model_.tokenizer().encode(model_.tokenizer().decode(ids, false));
    return !again || !std::ranges::equal(*again, ids);
  }

  const JsonFields& body_;
  const chat::Model& model_;
  const tokenizer::Tokenizer* client_tokenizer_;
  PoolingRequest request_;
  generation::PoolingOptions& options_ = request_.options;
  std::vector<TokenId> special_tokens_;  // that are put around a text
  bool are_models_ids_ = false;
};

}  // namespace

std::string PoolingTerms::field_of(std::size_t input) const {
  const char* key = task == Task::embed ? "input" : "documents";
  return is_list ? fmt::format("{}[{}]", key, input) : key;
}

PoolingRequest read_pooling_request(Task task, const JsonFields& body, const chat::Model& model,
                                    const tokenizer::Tokenizer* client_tokenizer) {
  PoolingReader reader(task, body, model, client_tokenizer);
  return task == Task::embed ? std::move(reader).read_embeddings()
                             : std::move(reader).read_rerank();
}

}  // namespace baton::api
