varve_test(self_check USES engine gpu_emulator PRIVATE GTest::gmock)
