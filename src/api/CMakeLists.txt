baton_module(api
  SOURCES attachments.cpp call_rewriter.cpp chat_request_writer.cpp compaction.cpp constraints.cpp
          conversation_builder.cpp errors.cpp forwarding.cpp function_tools.cpp image_file.cpp
          images.cpp logprob_writer.cpp messages_request.cpp messages_writer.cpp model_list.cpp
          openai_request.cpp openai_writer.cpp options.cpp pooling_request.cpp pooling_writer.cpp
          prompts.cpp relayed_reply.cpp reply_writer.cpp request.cpp responses_request.cpp
          responses_writer.cpp stored_responses.cpp thinking.cpp tokenize.cpp unreadable_parts.cpp
  USES chat)
