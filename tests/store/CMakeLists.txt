baton_test(store store_test.cpp)
