varve_test(cpu USES cpu)
