baton_test(api users_text_test.cpp)
