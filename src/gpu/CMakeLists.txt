varve_library(gpu USES ops)
