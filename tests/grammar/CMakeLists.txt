varve_test(grammar USES chat)
