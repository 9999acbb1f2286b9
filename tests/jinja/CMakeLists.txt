baton_test(jinja
  builtins_test.cpp errors_test.cpp language_test.cpp limits_test.cpp real_templates_test.cpp
  resume_test.cpp template_test.cpp user_text_test.cpp)
