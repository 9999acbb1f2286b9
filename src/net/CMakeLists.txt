baton_module(net
  SOURCES ack_delay.cpp address.cpp authorities.cpp content_coding.cpp cors.cpp download.cpp
          event_loop.cpp fair_pool.cpp frame_pool.cpp gate.cpp http_call.cpp http_exchange.cpp
          http_message.cpp http_parser.cpp http_server.cpp lane.cpp listener.cpp poller.cpp redis.cpp
          resolve.cpp socket.cpp sse.cpp stream.cpp thread_pool.cpp tls.cpp wakeup.cpp
          zmq_client.cpp zmq_socket.cpp zmtp.cpp
  USES base
  LINKS CURL::libcurl OpenSSL::SSL PkgConfig::hiredis PkgConfig::zmq PkgConfig::zstd
        ZLIB::ZLIB)
if(BATON_SANITIZE)
  target_compile_definitions(baton_net PRIVATE BATON_IS_SANITIZED)
endif()
target_link_libraries(baton_net PUBLIC Boost::headers)
