varve_library(cpu USES ops SUBFOLDERS reference)
