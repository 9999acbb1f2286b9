baton_module(api
  SOURCES attachments.cpp chat_body.cpp constraints.cpp errors.cpp forwarding.cpp logprob_writer.cpp
          messages_request.cpp
          messages_writer.cpp model_list.cpp openai_options.cpp openai_prompt.cpp openai_writer.cpp
          relayed_reply.cpp reply_writer.cpp responses_request.cpp responses_writer.cpp tokenize.cpp
          tool_use.cpp
  USES chat)
