baton_module(fleet
  SOURCES detect.cpp event_feed.cpp event_loops.cpp fleet.cpp health.cpp load_feed.cpp
          membership.cpp monitors.cpp polled_feed.cpp published_feed.cpp request_routing.cpp
          roster.cpp routing_strand.cpp vitals.cpp worker_monitor.cpp worker_source.cpp
          kubernetes/api_client.cpp kubernetes/api_request.cpp
          kubernetes/cache_flags.cpp kubernetes/cluster.cpp kubernetes/kubeconfig.cpp
          kubernetes/objects.cpp kubernetes/pod_source.cpp kubernetes/pod_watch.cpp
          kubernetes/pod_workers.cpp
  USES engines net)
