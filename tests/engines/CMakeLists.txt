baton_test(engines events_test.cpp handoff_test.cpp job_test.cpp sglang_test.cpp vllm_test.cpp)
