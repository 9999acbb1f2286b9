baton_test(sizing advisor_test.cpp offline_test.cpp recorder_test.cpp)
