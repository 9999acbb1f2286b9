baton_test(server blame_test.cpp config_test.cpp recovery_test.cpp)
