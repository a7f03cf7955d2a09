varve_library(server USES chat)
