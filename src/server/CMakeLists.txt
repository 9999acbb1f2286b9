baton_module(server
  SOURCES admin_routes.cpp choice.cpp client_routes.cpp config.cpp config_workers.cpp explain.cpp
          generate.cpp leg_call.cpp legs.cpp metrics.cpp prepare.cpp recent_requests.cpp
          release_call.cpp rendering_check.cpp reply_sender.cpp request_record.cpp server.cpp
  USES api fleet hub
  LINKS PkgConfig::prometheus)
