varve_test(tiers USES tiers)
