varve_test(model USES engine gpu_emulator)
