varve_test(gpu USES gpu_emulator cpu)

file(GLOB probes CONFIGURE_DEPENDS kernels/*.cu)
varve_embed_kernels(gpu_test probe_code ${probes})
varve_emulate_kernels(gpu_test ${probes})
