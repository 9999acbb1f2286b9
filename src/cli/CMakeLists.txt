add_library(baton_cli STATIC process.cpp)
target_link_libraries(baton_cli PUBLIC baton_base CLI11::CLI11)

add_executable(baton baton_main.cpp check_command.cpp child_process.cpp config_source.cpp demo.cpp
                     flag_values.cpp replay_command.cpp serve_command.cpp text_commands.cpp)
target_link_libraries(baton PRIVATE baton_check baton_cli baton_server baton_sizing)

add_executable(baton-worker worker_main.cpp)
target_link_libraries(baton-worker PRIVATE baton_cli baton_worker)

# CLI11 is slow to optimize, and parsing a command line needs no speed.
set_source_files_properties(baton_main.cpp worker_main.cpp PROPERTIES COMPILE_OPTIONS -O0)
