baton_module(models SOURCES catalog.cpp rendering_check.cpp served_model.cpp USES config)
