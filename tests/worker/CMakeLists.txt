baton_test(worker pages_test.cpp sampler_test.cpp scheduler_test.cpp)
