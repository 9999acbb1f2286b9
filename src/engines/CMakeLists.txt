baton_module(engines
  SOURCES handoff.cpp sglang_events.cpp sglang_facts.cpp sglang_reply.cpp sglang_request.cpp
  USES generation routing
  LINKS nlohmann_json::nlohmann_json)
