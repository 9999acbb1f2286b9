baton_test(base json_test.cpp yaml_test.cpp)
