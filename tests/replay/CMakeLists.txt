baton_test(replay policy_test.cpp axis_test.cpp recording_test.cpp trace_test.cpp)
