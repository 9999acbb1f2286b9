baton_test(routing prefix_index_test.cpp router_test.cpp)
