baton_test(net http_test.cpp parsing_test.cpp sharing_test.cpp)
