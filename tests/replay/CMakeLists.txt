baton_test(replay axis_test.cpp trace_test.cpp)
