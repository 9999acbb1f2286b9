baton_test(jinja real_templates_test.cpp)
