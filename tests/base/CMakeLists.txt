baton_test(base bounds_test.cpp json_test.cpp yaml_test.cpp)
