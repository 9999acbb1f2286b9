baton_test(base bounds_test.cpp budget_test.cpp host_test.cpp json_test.cpp yaml_test.cpp)
