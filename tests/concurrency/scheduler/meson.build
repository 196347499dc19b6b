# A second build of the library, with a call to the scheduler before each access to shared memory.
# With _FILE_OFFSET_BITS, glibc renames the calls that are wrapped below.
scheduled_arguments = lib_arguments + ['-DRATEMAP_SCHEDULED', '-U_FILE_OFFSET_BITS']
scheduled = static_library(
  'ratemap-scheduled',
  lib_sources,
  c_args: scheduled_arguments,
  dependencies: lib_dependencies,
  include_directories: lib_includes,
)

wrapped = []
foreach name : [
  'calloc', 'free', 'malloc', 'realloc',
  'clock_gettime', 'getentropy', 'sched_getcpu',
  'fallocate', 'flock', 'mmap', 'munmap', 'pread', 'pwrite',
]
  wrapped += '-Wl,--wrap=' + name
endforeach

schedules = executable(
  'schedules',
  'print_history.c',
  'events.c',
  'exhaustive.c',
  'resettable_heap.c',
  'fake_system.c',
  'linearize.c',
  'main.c',
  'random_schedule.c',
  'model_step.c',
  'scenarios.c',
  'scheduler.c',
  'random_scenario.c',
  'fixture.c',
  'check_history.c',
  '../../support/reference_model.c',
  '../../support/policy_text.c',
  c_args: scheduled_arguments,
  dependencies: lib_dependencies,
  include_directories: [lib_includes, test_includes],
  link_with: scheduled,
  link_args: wrapped,
)
test('explored schedules', schedules, args: ['explore', is_slow ? '200' : '5000'], timeout: 900)
test('seeded schedules', schedules, args: ['seeded', is_slow ? '10000' : '200000'], timeout: 900)

foreach name : ['capacity', 'records']
  program = executable(
    name,
    name + '.c',
    'fake_system.c',
    'protocol_harness.c',
    'random_schedule.c',
    'resettable_heap.c',
    'scheduler.c',
    '../../support/policy_text.c',
    '../../support/records.c',
    c_args: scheduled_arguments,
    dependencies: lib_dependencies,
    include_directories: [lib_includes, test_includes],
    link_with: scheduled,
    link_args: wrapped,
  )
  test('schedules of ' + name, program, args: is_slow ? '2000' : '20000', timeout: 900)
endforeach

reduction = executable(
  'reduction',
  'exhaustive.c',
  'exhaustive_test.c',
  'scheduler.c',
  dependencies: standalone_support,
)
test('reduction of schedules', reduction, args: is_slow ? '50' : [], timeout: 300)

foreach name, sources : {
  'clock': ['../../../lib/region/clock.c'],
  'mailbox': ['fake_clock.c', '../../../lib/cluster/mailbox/sync_request.c', '../../../lib/cluster/mailbox/mailbox.c'],
  'takeover': ['fake_clock.c', '../../../lib/cluster/mailbox/mailbox.c'],
  'leases': [
    'fake_clock.c',
    '../../../lib/algorithm/registry.c',
    '../../../lib/base/calendar.c',
    '../../../lib/base/span.c',
    '../../../lib/base/zone.c',
    '../../../lib/cluster/lease/lease_entry.c',
    '../../../lib/cluster/lease/lease.c',
    '../../../lib/cluster/lease/quota.c',
    '../../../lib/cluster/check/from_lease.c',
    '../../support/lease_store.c',
  ],
}
  program = executable(
    name,
    [name + '.c', 'plain_memory.c', 'protocol_harness.c', 'random_schedule.c', 'scheduler.c'] + sources,
    c_args: scheduled_arguments,
    dependencies: lib_dependencies,
    include_directories: [lib_includes, test_includes],
  )
  counts = name == 'clock' ? ['5000', '200000'] : ['2000', '50000']
  test('schedules of ' + name, program, args: counts[is_slow ? 0 : 1], timeout: 300)
endforeach
