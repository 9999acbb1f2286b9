baton_module(server
  SOURCES access.cpp admin_routes.cpp admission.cpp choice.cpp client_routes.cpp config.cpp
          config_access.cpp config_workers.cpp explain.cpp generate.cpp leg_call.cpp legs.cpp
          metrics.cpp prepare.cpp recent_requests.cpp recovery.cpp release_call.cpp
          rendering_check.cpp reply_sender.cpp request_record.cpp server.cpp
  USES api fleet hub
  LINKS OpenSSL::Crypto PkgConfig::prometheus)
