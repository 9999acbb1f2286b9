baton_module(fleet
  SOURCES event_feed.cpp fleet.cpp health.cpp polled_feed.cpp published_feed.cpp roster.cpp
          routing_strand.cpp vitals.cpp worker_monitor.cpp
  USES engines net)
