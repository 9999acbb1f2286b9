baton_module(server SOURCES server.cpp systemd.cpp USES admin LINKS PkgConfig::systemd)
