baton_test(net ack_delay_test.cpp http_test.cpp parsing_test.cpp sharing_test.cpp zmtp_test.cpp)
