baton_module(engines
  SOURCES adapter.cpp choice_reader.cpp digest.cpp facts.cpp handoff.cpp job.cpp msgpack.cpp
          page_grouper.cpp passthrough.cpp published_events.cpp relay_reader.cpp replies.cpp
          requests.cpp
          sglang/facts.cpp sglang/reply.cpp sglang/request.cpp
          trtllm/events.cpp trtllm/facts.cpp trtllm/reply.cpp trtllm/request.cpp
          vllm/facts.cpp vllm/reply.cpp vllm/request.cpp
  USES generation routing
  LINKS Boost::headers OpenSSL::Crypto)
target_include_directories(baton_engines PRIVATE .)
