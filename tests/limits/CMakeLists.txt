baton_test(limits tenant_use_test.cpp group_test.cpp)
