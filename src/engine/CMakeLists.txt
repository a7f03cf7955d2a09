varve_library(engine USES model text gpu SUBFOLDERS self_check)
