baton_module(server
  SOURCES admin_routes.cpp client_routes.cpp config.cpp config_workers.cpp generate.cpp leg_call.cpp
          legs.cpp metrics.cpp prepare.cpp rendering_check.cpp reply_sender.cpp request_record.cpp
          server.cpp
  USES api fleet hub
  LINKS PkgConfig::prometheus)
