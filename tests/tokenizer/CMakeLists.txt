baton_test(tokenizer families_test.cpp)
