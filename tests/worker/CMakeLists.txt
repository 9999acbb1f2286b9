baton_test(worker determinism_test.cpp pages_test.cpp sampler_test.cpp scheduler_test.cpp)
