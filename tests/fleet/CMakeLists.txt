baton_test(fleet health_test.cpp kubeconfig_test.cpp membership_test.cpp pods_test.cpp)
