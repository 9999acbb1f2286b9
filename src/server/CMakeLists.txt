baton_module(server SOURCES server.cpp systemd.cpp systemd_protocol.cpp USES admin)
