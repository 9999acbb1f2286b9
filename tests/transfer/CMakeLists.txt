baton_test(transfer transfer_test.cpp)
