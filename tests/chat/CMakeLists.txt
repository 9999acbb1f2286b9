baton_test(chat reply_text_test.cpp)
