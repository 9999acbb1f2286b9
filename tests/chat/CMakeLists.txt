baton_test(chat harmony_reply_test.cpp history_cache_test.cpp learned_syntax_test.cpp
                parameter_types_test.cpp reply_parser_test.cpp reply_text_test.cpp
                template_round_trip_test.cpp)
