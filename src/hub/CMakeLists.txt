baton_module(hub SOURCES hub.cpp hub_cache.cpp progress_bar.cpp weight_files.cpp USES net tokenizer)
