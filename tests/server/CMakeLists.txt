baton_test(server config_test.cpp)
