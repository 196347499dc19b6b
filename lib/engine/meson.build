lib_sources += files('decide.c', 'migrate.c', 'settle.c', 'slot_alloc.c')
