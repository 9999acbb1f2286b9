baton_module(telemetry
  SOURCES metrics.cpp recent_requests.cpp request_log.cpp request_record.cpp request_spans.cpp
          state_metrics.cpp tracker.cpp
  USES models
  LINKS PkgConfig::prometheus)
