varve_library(tiers USES cpu SUBFOLDERS planner)
