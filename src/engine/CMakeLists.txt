varve_library(engine USES model text gpu)
