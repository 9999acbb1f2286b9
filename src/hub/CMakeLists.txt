baton_module(hub SOURCES hub.cpp progress_bar.cpp weight_files.cpp USES net)
