baton_module(net
  SOURCES address.cpp authorities.cpp content_coding.cpp cors.cpp download.cpp event_loop.cpp
          fair_pool.cpp gate.cpp http_call.cpp http_exchange.cpp http_parser.cpp http_server.cpp
          lane.cpp listener.cpp redis.cpp resolve.cpp sse.cpp stream.cpp thread_pool.cpp tls.cpp
          wakeup.cpp zmq_socket.cpp
  USES base
  LINKS Boost::headers CURL::libcurl OpenSSL::SSL PkgConfig::hiredis PkgConfig::zmq PkgConfig::zstd
        ZLIB::ZLIB)
# The last two have Asio allocate with `new`, so that WaitForMemory covers it.
target_compile_definitions(baton_net PRIVATE BOOST_ASIO_NO_DEPRECATED BOOST_ASIO_NO_TS_EXECUTORS
  BOOST_ASIO_DISABLE_STD_ALIGNED_ALLOC BOOST_ASIO_DISABLE_BOOST_ALIGN)
