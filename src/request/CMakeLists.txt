baton_module(request
  SOURCES access.cpp admission.cpp body_reader.cpp choices.cpp generate.cpp keys.cpp prepare.cpp
          routes.cpp traffic.cpp
  USES reply telemetry
  LINKS OpenSSL::Crypto PkgConfig::xxhash)
