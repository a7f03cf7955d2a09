varve_library(cpu USES ops)
