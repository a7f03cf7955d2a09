varve_library(tiers USES cpu)
