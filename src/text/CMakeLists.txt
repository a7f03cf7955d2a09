varve_library(text USES format)
