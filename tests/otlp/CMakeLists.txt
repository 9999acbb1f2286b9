baton_test(otlp settings_test.cpp)
