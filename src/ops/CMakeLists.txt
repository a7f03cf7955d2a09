varve_library(ops USES format)
