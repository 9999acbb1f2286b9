baton_test(tokenizer families_test.cpp)

add_executable(tokenizer_driver EXCLUDE_FROM_ALL ../bench/tokenizer_driver.cpp)
target_link_libraries(tokenizer_driver PRIVATE baton_tokenizer)
