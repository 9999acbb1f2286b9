baton_module(api
  SOURCES constraints.cpp logprob_writer.cpp openai_options.cpp openai_prompt.cpp openai_reply.cpp tokenize.cpp
  USES chat)
