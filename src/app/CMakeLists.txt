varve_library(app USES server gpu)
