baton_test(base arena_test.cpp bounds_test.cpp budget_test.cpp digest_test.cpp helpers_test.cpp
           host_test.cpp json_test.cpp prompt_ids_test.cpp yaml_test.cpp)
