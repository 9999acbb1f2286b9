baton_module(limits SOURCES exchange.cpp group_view.cpp sharing.cpp tenant_use.cpp USES net)
