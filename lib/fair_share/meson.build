lib_sources += files('backlog.c', 'in_flight.c', 'key_names.c', 'rate.c', 'usage.c')
