simulation = executable(
  'simulation',
  'main.c',
  'simulator.c',
  '../../support/lease_store.c',
  dependencies: standalone_support,
)
test('simulated bound', simulation, args: ['seeded', is_slow ? '100' : '1000'], env: environment, timeout: 900)
if not is_slow
  test('simulated targets', simulation, args: 'targets', timeout: 900)
endif
