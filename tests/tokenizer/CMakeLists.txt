baton_test(tokenizer components_test.cpp families_test.cpp properties_test.cpp)
target_link_libraries(tokenizer_test PRIVATE nlohmann_json::nlohmann_json)
