# Engines load this library, so it depends on nothing but the C and C++ runtimes.
baton_module(transfer SHARED
  SOURCES link.cpp messages.cpp plan.cpp receiver.cpp sender.cpp socket.cpp thread_group.cpp
          transfer.cpp
  LINKS Threads::Threads)
set_target_properties(baton_transfer PROPERTIES OUTPUT_NAME baton_kv)
