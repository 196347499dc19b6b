lib_sources += files(
  'definitions.c',
  'handles.c',
  'header_text.c',
  'map.c',
  'owner.c',
  'rcu.c',
  'redis_config.c',
  'region_view.c',
  'route_counters.c',
)
