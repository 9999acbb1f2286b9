baton_module(telemetry
  SOURCES metrics.cpp recent_requests.cpp request_record.cpp tracker.cpp
  USES models
  LINKS PkgConfig::prometheus)
