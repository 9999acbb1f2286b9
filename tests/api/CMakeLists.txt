baton_test(api image_file_test.cpp request_test.cpp users_text_test.cpp)
