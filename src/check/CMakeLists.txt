baton_module(check SOURCES check.cpp report.cpp sample_sender.cpp ways.cpp USES request)
