lib_sources += files('lock.c', 'record_migration.c', 'record_sweep.c', 'record_writer.c')
