baton_test(api request_test.cpp users_text_test.cpp)
