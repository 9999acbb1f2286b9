#include "writers.h"

namespace baton::api {

std::string reply_id(Protocol protocol, std::string_view request_id) {
  constexpr std::array<std::string_view, 4> kPrefixes{"chatcmpl-", "cmpl-", "resp_", "msg_"};
  return fmt::format("{}{}", kPrefixes.at(std::to_underlying(protocol)), request_id);
}

std::unique_ptr<ReplyWriter> ReplyWriter::make(const ReplyTerms& terms, std::string_view request_id,
                                               const tokenizer::Tokenizer& tokenizer) {
  // A client chooses its request's id, and may repeat it.
  const std::string& stored_id = terms.echo.stored_id;
  std::string id = reply_id(terms.protocol, stored_id.empty() ? request_id : stored_id);
  if (terms.protocol == Protocol::responses) return make_responses_writer(terms, std::move(id));
  if (terms.protocol == Protocol::messages) return make_messages_writer(terms, std::move(id));
  return make_openai_writer(terms, std::move(id), tokenizer);
}

}  // namespace baton::api
