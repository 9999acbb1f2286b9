baton_module(routing
  SOURCES admission.cpp block_hash.cpp known_cache.cpp load.cpp policy.cpp prefix_index.cpp
          recent_prompts.cpp router.cpp salt_witness.cpp shared_heads.cpp
          block_index.cpp index/cache_blocks.cpp index/handle_table.cpp index/holders.cpp
          index/holdings.cpp index/match.cpp index/runs.cpp
  USES base
  LINKS Boost::headers PkgConfig::xxhash)
