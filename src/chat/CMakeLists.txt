varve_library(chat USES engine text)
