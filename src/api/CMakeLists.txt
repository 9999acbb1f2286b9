baton_module(api
  SOURCES openai_options.cpp openai_prompt.cpp openai_reply.cpp tokenize.cpp
  USES chat)
