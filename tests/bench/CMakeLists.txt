add_executable(tokenizer_driver EXCLUDE_FROM_ALL tokenizer_driver.cpp)
target_link_libraries(tokenizer_driver PRIVATE baton_tokenizer)

add_executable(render_driver EXCLUDE_FROM_ALL render_driver.cpp)
target_link_libraries(render_driver PRIVATE baton_jinja)

add_executable(index_driver EXCLUDE_FROM_ALL index_driver.cpp)
target_include_directories(index_driver PRIVATE ${PROJECT_SOURCE_DIR}/src/routing)
target_link_libraries(index_driver PRIVATE baton_routing Boost::headers ZLIB::ZLIB)

add_executable(decision_driver EXCLUDE_FROM_ALL decision_driver.cpp)
target_link_libraries(decision_driver PRIVATE baton_routing)

add_executable(transfer_driver EXCLUDE_FROM_ALL transfer_driver.cpp)
target_link_libraries(transfer_driver PRIVATE transfer_support)

add_executable(chat_worker EXCLUDE_FROM_ALL chat_worker.cpp)
target_link_libraries(chat_worker PRIVATE baton_net)

add_custom_target(benchmarks
  DEPENDS chat_worker tokenizer_driver render_driver index_driver decision_driver transfer_driver)
