baton_test(fleet health_test.cpp)
