varve_test(platform USES platform)
