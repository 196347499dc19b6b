lib_sources += files('address.c', 'error.c', 'host_clock.c', 'per_cpu.c', 'span.c', 'url.c')
