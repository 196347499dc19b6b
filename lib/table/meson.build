lib_sources += files('insert.c')
