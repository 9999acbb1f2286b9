baton_module(dispatch
  SOURCES blame.cpp dispatch.cpp handoff.cpp leg_call.cpp legs.cpp quarantine.cpp recovery.cpp
          retry_rules.cpp
  USES fleet)
