baton_test(replay trace_test.cpp)
