baton_test(routing block_index_test.cpp prefix_index_test.cpp router_test.cpp)
