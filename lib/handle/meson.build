lib_sources += files('map.c', 'rcu.c', 'region_view.c', 'routing.c')
