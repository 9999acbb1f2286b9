baton_module(routing
  SOURCES backlog.cpp baselines.cpp block_hash.cpp block_index.cpp cache_audit.cpp
          caches.cpp common_line.cpp decode_model.cpp discipline.cpp eligibility.cpp expected_prompts.cpp
          ledger.cpp line.cpp role_survey.cpp
          lru_cache.cpp pauses.cpp planner.cpp predictive.cpp prefill_model.cpp router.cpp salt_witness.cpp shared_heads.cpp
          supply.cpp target_lines.cpp traffic.cpp
          index/cache_blocks.cpp index/cache_handles.cpp index/checkpoints.cpp index/handle_table.cpp
          index/holders.cpp index/holdings.cpp index/match.cpp index/runs.cpp index/sole_blocks.cpp
  USES base
  LINKS Boost::headers PkgConfig::xxhash)
