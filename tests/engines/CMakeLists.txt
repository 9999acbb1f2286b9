baton_test(engines handoff_test.cpp sglang_test.cpp)
