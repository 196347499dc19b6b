lib_sources += files('count_keys.c', 'decide.c', 'migrate.c', 'settle.c')
