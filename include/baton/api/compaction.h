#pragma once

#include "baton/api/prompts.h"

// Codex has its server compact a conversation. It sends an item `compaction_trigger`, wants one
// item `compaction` back, and sends that in the history's place from then on. Ours holds a summary
// that the model has written.
namespace baton::api {

inline constexpr std::string_view kSummaryRequest =
    "The conversation so far will now be replaced by your summary of it. Write down all that is "
    "needed to go on: the task, what has been done and found, and what is left to do. Call no "
    "tool.";
// It begins our item's `encrypted_content`, which no other server's does.
inline constexpr std::string_view kSummaryHeading = "A summary of the conversation so far:\n\n";

// A client compacts because its history has grown too long, often for the context. So the oldest
// results, and then the oldest other turns, are left out until there is room for the summary.
std::vector<Prompt> make_compaction_prompts(Input& input, const chat::Model& model,
                                            std::string_view scope, std::size_t context_tokens);

}  // namespace baton::api
