baton_module(worker
  SOURCES lender.cpp page_budget.cpp page_pool.cpp rank.cpp sampler.cpp scheduler.cpp script.cpp
          sequence.cpp settings.cpp sim_cache.cpp sim_engine.cpp transfer_group.cpp
          transfer_secret.cpp worker.cpp
          http/event_publisher.cpp http/frames.cpp http/generate_request.cpp http/introspection.cpp
          http/service.cpp llama/gguf_writer.cpp
  USES generation hub net timing tokenizer transfer
  LINKS nlohmann_json::nlohmann_json OpenSSL::Crypto)
target_include_directories(baton_worker PRIVATE .)

# Only llama.cpp's headers are needed to build. The library is opened when it is first used, so the
# sim engine still runs on a machine that has lost it.
find_library(BATON_LLAMA_LIBRARY llama HINTS ${BATON_LLAMA_ROOT}/lib NO_CMAKE_FIND_ROOT_PATH)
find_path(BATON_LLAMA_HEADERS llama.h HINTS ${BATON_LLAMA_ROOT}/include NO_CMAKE_FIND_ROOT_PATH)
if(BATON_LLAMA_LIBRARY AND BATON_LLAMA_HEADERS)
  set(llama_sources llama/api.cpp llama/batching_engine.cpp llama/context.cpp
                    llama/deterministic_engine.cpp llama/llama_model.cpp)
  target_sources(baton_worker PRIVATE ${llama_sources} llama/convert.cpp llama/safetensors.cpp)
  # Searched last, since the folder may have its own copies of other libraries' headers.
  set_source_files_properties(${llama_sources} PROPERTIES
    COMPILE_OPTIONS "-idirafter${BATON_LLAMA_HEADERS}")
  # A package must not load code from a folder of whoever built it.
  if(NOT BATON_PACKAGE)
    set(built_with ${BATON_LLAMA_LIBRARY})
  endif()
  set_property(SOURCE llama/api.cpp PROPERTY COMPILE_DEFINITIONS
    BATON_LLAMA_LIBRARY="${built_with}" BATON_INSTALLED_LLAMA="${BATON_PRIVATE_LIBDIR}/libllama.so.0")
else()
  message(STATUS "llama.cpp was not found: baton-worker will have only --engine sim")
  target_sources(baton_worker PRIVATE llama/absent.cpp)
endif()
