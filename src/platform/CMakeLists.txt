varve_library(platform USES base PRIVATE ${CMAKE_DL_LIBS})
