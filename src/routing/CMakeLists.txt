baton_module(routing
  SOURCES admission.cpp block_hash.cpp load.cpp policy.cpp prefix_index.cpp recent_prompts.cpp
          router.cpp shared_heads.cpp
  USES base
  LINKS Boost::headers PkgConfig::xxhash)
