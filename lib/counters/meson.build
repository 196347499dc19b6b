lib_sources += files('counters.c', 'denial_log.c', 'denied_keys.c')
