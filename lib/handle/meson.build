lib_sources += files('handles.c', 'map.c', 'rcu.c', 'redis_config.c', 'region_view.c')
