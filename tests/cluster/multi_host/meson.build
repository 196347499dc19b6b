# Redis is not built with a sanitizer, so neither may what is loaded into it be.
stopped_clock = shared_module(
  'stopped-clock',
  'fake_clock.c',
  c_args: '-fno-sanitize=all',
  link_args: '-fno-sanitize=all',
)

cluster_tests = executable(
  'cluster-tests',
  'reconfigure.c',
  'check_all.c',
  'lease_off.c',
  'faults.c',
  'leases.c',
  'load_generator.c',
  'corruption.c',
  'deployment.c',
  'syncers.c',
  'tickets.c',
  c_args: get_option('b_coverage') ? '-DRATEMAP_COVERED' : [],
  dependencies: [criterion_support, dependency('criterion'), redis_servers_dep],
)
test(
  'cluster',
  cluster_tests,
  args: '--jobs=3',
  env: environment + {'STOPPED_CLOCK': stopped_clock.full_path()},
  depends: stopped_clock,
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
test('checks without Redis', without_redis, env: environment, suite: 'redis', timeout: 300)
