# Parsing the standard headers once takes a third off the cross build. The Linux build shows any include that is missing.

set(headers algorithm array atomic chrono cmath condition_variable deque filesystem functional future map memory mutex
            optional ranges set span string thread unordered_map variant vector)
list(TRANSFORM headers REPLACE ".+" "<\\0>")

# Not cpu or the emulator, whose files have flags of their own.
target_precompile_headers(varve_format PRIVATE ${headers})
foreach(name text gpu tiers model engine chat server app)
  target_precompile_headers(varve_${name} REUSE_FROM varve_format)
endforeach()

if(VARVE_TESTS)
  target_precompile_headers(platform_test PRIVATE ${headers} <gtest/gtest.h>)
  get_property(suites GLOBAL PROPERTY VARVE_SUITES)
  list(REMOVE_ITEM suites platform_test gpu_test)
  foreach(suite IN LISTS suites)
    target_precompile_headers(${suite} REUSE_FROM platform_test)
  endforeach()
endif()
