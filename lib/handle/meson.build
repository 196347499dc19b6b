lib_sources += files('map.c', 'rcu.c', 'redis_config.c', 'region_view.c', 'routing.c')
