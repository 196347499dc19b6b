lib_sources += files('counters.c', 'denied_keys.c')
