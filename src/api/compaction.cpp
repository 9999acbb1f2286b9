#include "baton/api/compaction.h"

#include <algorithm>

namespace baton::api {
namespace {

constexpr std::string_view kLeftOut = "[Left out for lack of room.]";

// Returns whether it has found any to leave out.
bool leave_out(std::size_t bytes, chat::Conversation& conversation) {
  std::size_t freed = 0;
  for (const std::string_view role : {"tool", "assistant", "user"}) {
    for (chat::Message& message : conversation.messages) {
      if (message.role != role || freed >= bytes) continue;
      // Our request may have had to join the last message, and stays at its end.
      const bool is_last = &message == &conversation.messages.back();
      if (is_last && !message.joined_text("").ends_with(kSummaryRequest)) continue;
      std::size_t size = std::exchange(message.reasoning, std::nullopt).value_or("").size();
      for (const std::string_view part : message.text_parts) size += part.size();
      for (chat::ToolCall& call : message.tool_calls) {
        size += call.arguments_text.size();
        call = {call.id, call.name, {}, "{}"};
      }
      size -= is_last ? kSummaryRequest.size() : 0;
      if (size <= 2 * kLeftOut.size()) continue;
      freed += size - kLeftOut.size();
      message.text_parts = {
          is_last ? conversation.keep(fmt::format("{}\n{}", kLeftOut, kSummaryRequest)) : kLeftOut};
    }
  }
  return freed > 0;
}

}  // namespace

std::vector<Prompt> make_compaction_prompts(Input& input, const chat::Model& model,
                                            std::string_view scope, std::size_t context_tokens) {
  constexpr std::size_t kSummaryTokens = 2048;
  const std::size_t room = context_tokens - std::min(kSummaryTokens, context_tokens / 8);
  while (true) {
    std::vector<Prompt> prompts = make_prompts(input, model, scope);
    const std::size_t tokens = prompts[0].ids.size();
    if (tokens <= room) return prompts;
    std::size_t bytes = 0;
    for (const TokenId id : prompts[0].ids.to_vector()) bytes += model.tokenizer().bytes(id).size();
    if (!leave_out(1 + bytes * (tokens - room) / tokens, *input.conversation)) return prompts;
  }
}

}  // namespace baton::api
