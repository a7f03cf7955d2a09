# The headers are shared. Each system has a folder with its side of them.
string(TOLOWER ${CMAKE_SYSTEM_NAME} system)
varve_library(platform USES base PRIVATE ${CMAKE_DL_LIBS} SUBFOLDERS ${system})
