# Redis is built without sanitizers, so a library preloaded into it must be too.
fake_clock = shared_module(
  'fake-clock',
  'fake_clock.c',
  c_args: '-fno-sanitize=all',
  link_args: '-fno-sanitize=all',
)

# The script as release 1.0 runs it in Redis. Never regenerate it.
script_1_0 = custom_target(
  input: 'script-1.0.lua.gz',
  output: 'script-1.0.lua',
  command: [find_program('gzip'), '--decompress', '--stdout', '@INPUT@'],
  capture: true,
)

cluster_tests = executable(
  'cluster-tests',
  'bans.c',
  'calendar.c',
  'credits.c',
  'overrides.c',
  'record_fixture.c',
  'record_sync.c',
  'reconfigure.c',
  'check_all.c',
  'lease_off.c',
  'faults.c',
  'leases.c',
  'load_generator.c',
  'corruption.c',
  'deployment.c',
  'faulty_proxy.c',
  'mixed_limits.c',
  'seeded_faults.c',
  'syncers.c',
  'takeover.c',
  'tickets.c',
  '../../support/http_request.c',
  c_args: get_option('b_coverage') ? '-DRATEMAP_COVERED' : [],
  dependencies: [criterion_support, dependency('criterion'), redis_servers_dep],
)
test(
  'cluster',
  retry_on_stall,
  args: ['--criterion-jobs=3', cluster_tests],
  env: environment + {'FAKE_CLOCK': fake_clock.full_path(), 'SCRIPT_1_0': script_1_0.full_path()},
  depends: [fake_clock, script_1_0],
  suite: 'redis',
  timeout: 900,
  is_parallel: false,
)

without_redis = executable(
  'without-redis',
  'deployment.c',
  'without_redis.c',
  '../../../lib/cluster/lease/key_digest_disabled.c',
  c_args: get_option('b_coverage') ? '-DRATEMAP_COVERED' : [],
  dependencies: [criterion_support, dependency('criterion'), redis_servers_dep],
)
test(
  'checks without Redis',
  retry_on_stall,
  args: ['--criterion-jobs=2', without_redis],
  env: environment,
  suite: 'redis',
  timeout: 300,
)
