baton_test(fleet health_test.cpp membership_test.cpp)
