varve_library(model USES tiers)
