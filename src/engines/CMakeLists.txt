# Each engine has a folder.
file(GLOB adapter_sources CONFIGURE_DEPENDS */*.cpp)
baton_module(engines
  SOURCES ${adapter_sources} adapter.cpp choice_reader.cpp digest.cpp facts.cpp images.cpp job.cpp
          model_identity.cpp msgpack.cpp msgpack_numbers.cpp page_grouper.cpp passthrough.cpp
          pooling_reader.cpp published_events.cpp relay_reader.cpp replies.cpp requests.cpp
  USES generation routing
  LINKS OpenSSL::Crypto)
target_link_libraries(baton_engines PUBLIC Boost::headers)
target_include_directories(baton_engines PRIVATE .)
