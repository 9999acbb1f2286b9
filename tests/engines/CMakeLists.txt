baton_test(engines events_test.cpp images_test.cpp job_test.cpp model_identity_test.cpp
           msgpack_test.cpp sglang_test.cpp vllm_test.cpp)
target_link_libraries(engines_test PRIVATE nlohmann_json::nlohmann_json)
# Events are judged by what an index makes of them.
target_include_directories(engines_test PRIVATE ${PROJECT_SOURCE_DIR}/src/routing)
