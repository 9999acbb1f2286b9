baton_test(tokenizer components_test.cpp families_test.cpp properties_test.cpp)
target_link_libraries(tokenizer_test PRIVATE nlohmann_json::nlohmann_json)

add_executable(tokenizer_driver EXCLUDE_FROM_ALL ../bench/tokenizer_driver.cpp)
target_link_libraries(tokenizer_driver PRIVATE baton_tokenizer)
add_dependencies(benchmarks tokenizer_driver)
