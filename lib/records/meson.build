lib_sources += files('auto_ban.c', 'names.c', 'networks.c', 'table.c')
