lib_sources += files('address.c', 'error.c', 'host_clock.c', 'span.c', 'url.c')
