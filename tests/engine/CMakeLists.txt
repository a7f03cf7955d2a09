varve_test(engine USES engine gpu)
