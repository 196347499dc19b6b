lib_sources += files('registry.c')
