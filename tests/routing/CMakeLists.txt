baton_test(routing backlog_test.cpp block_index_test.cpp handle_table_test.cpp
                   predictive_test.cpp router_test.cpp survey_test.cpp traffic_test.cpp
                   ways_test.cpp)
