lib_sources += files(
  'handles.c',
  'header_text.c',
  'map.c',
  'owner.c',
  'rcu.c',
  'redis_config.c',
  'region_view.c',
  'route_counters.c',
)
