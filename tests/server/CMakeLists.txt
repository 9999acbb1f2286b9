baton_test(server config_test.cpp recovery_test.cpp)
