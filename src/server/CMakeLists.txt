baton_module(server
  SOURCES admin_routes.cpp client_routes.cpp config.cpp generate.cpp legs.cpp metrics.cpp
          prepare.cpp reply_sender.cpp request_record.cpp server.cpp
  USES api fleet hub
  LINKS PkgConfig::prometheus)
