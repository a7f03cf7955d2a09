varve_library(model USES tiers SUBFOLDERS vision)
