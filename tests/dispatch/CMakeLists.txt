baton_test(dispatch blame_test.cpp fault_test.cpp handoff_test.cpp retry_rules_test.cpp simulation.cpp)
