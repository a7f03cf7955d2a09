varve_library(platform USES base)
