varve_library(format USES platform)
