redis_test_sources = files('config_section.c')
redis_test_dependencies = [internal_dep, dependency('criterion')]
if has_redis
  redis_test_sources += files(
    'calls.c',
    'cluster.c',
    'client_fixture.c',
    'faults.c',
    'mock_server.c',
    'misbehaving_servers.c',
    'passwords.c',
    'sentinel.c',
  )
  redis_test_dependencies += redis_servers_dep
endif
if has_tls
  redis_test_sources += files('tls.c')
endif

# They spend their time waiting, so more run at once than there may be cores.
test(
  'redis client',
  executable('redis-tests', redis_test_sources, dependencies: redis_test_dependencies),
  args: '--jobs=4',
  env: environment,
  suite: 'redis',
  timeout: 900,
  is_parallel: false,
)
