baton_module(base
  SOURCES allowance.cpp arena.cpp base64.cpp budget.cpp cgroup.cpp digest.cpp error.cpp file.cpp
          hash.cpp helpers.cpp id_text.cpp ids.cpp invariant.cpp json.cpp json_fields.cpp
          json_repair.cpp json_writer.cpp log.cpp low_memory.cpp prompt_ids.cpp text.cpp
          trace_context.cpp version.cpp watched_files.cpp yaml.cpp
  LINKS OpenSSL::Crypto simdjson::simdjson spdlog::spdlog yaml-cpp PkgConfig::utf8proc
        PkgConfig::xxhash)
target_link_libraries(baton_base PUBLIC fmt::fmt Threads::Threads)
set_source_files_properties(version.cpp PROPERTIES
  COMPILE_DEFINITIONS BATON_VERSION="${PROJECT_VERSION}")
if(BATON_SANITIZE)
  target_compile_definitions(baton_base PRIVATE BATON_IS_SANITIZED)
endif()
