baton_test(config config_test.cpp)
