varve_test(load USES app gpu_emulator PRIVATE GTest::gmock)
