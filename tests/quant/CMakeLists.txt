varve_test(quant USES format)
