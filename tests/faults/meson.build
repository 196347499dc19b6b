threads_support = standalone_support
if sanitizer == 'thread'
  threads_support = declare_dependency(
    sources: 'rcu_for_tsan.c',
    compile_args: '-DTHREAD_SANITIZER',
    dependencies: standalone_support,
    link_args: ['-Wl,--wrap=urcu_bp_read_unlock', '-Wl,--wrap=urcu_bp_synchronize_rcu'],
  )
endif

# Each test's name, and its smaller number of rounds for slow builds.
foreach name, fewer : {
  'corruption': '200',
  'kill_owners': '500',
  'kill_with_records': '200',
  'stop_and_kill': '1000',
  'threads': '100',
}
  test(
    name,
    executable(name, name + '.c', dependencies: threads_support),
    args: is_slow ? fewer : [],
    env: environment,
    timeout: 900,
    is_parallel: false,
  )
endforeach

wall_clock = executable(
  'wall-clock',
  'wall_clock.c',
  dependencies: standalone_support,
  link_args: '-Wl,--wrap=clock_gettime',
)
test('wall clock', wall_clock, env: environment, timeout: 300)

# It must not be linked with the library, or with liburcu.
unload = executable(
  'unload',
  'unload.c',
  dependencies: [
    ratemap_dep.partial_dependency(includes: true),
    dependency('dl'),
    dependency('threads'),
  ],
  include_directories: test_includes,
)
test('unload', unload, args: shared, env: environment, timeout: 300)

# qemu-user has no seccomp.
if not meson.is_cross_build()
  seccomp = executable('seccomp', 'seccomp.c', dependencies: threads_support)
  test('seccomp', seccomp, env: environment, timeout: 300)
endif

# A sanitizer needs its own pthread_mutex_unlock, and qemu-user fails if a child that was forked
# beside other threads starts one.
if sanitizer == 'none' and not meson.is_cross_build()
  fork_races = executable(
    'fork-races',
    'fork_races.c',
    dependencies: [ratemap_static_dep, dependency('dl')],
    include_directories: test_includes,
  )
  test('fork races', fork_races, args: shared, env: environment, timeout: 300)
  fork_while_saving = executable('fork-while-saving', 'fork_while_saving.c', dependencies: standalone_support)
  test('fork while saving', fork_while_saving, env: environment, timeout: 300)
endif

failing = []
foreach name : ['calloc', 'malloc', 'realloc', 'getentropy', 'fchmod', 'fdatasync']
  failing += '-Wl,--wrap=' + name
endforeach
foreach name : ['fstat', 'ftruncate', 'mmap', 'open', 'posix_fallocate', 'pread', 'pwrite']
  failing += '-Wl,--wrap=' + name + (is_glibc ? '64' : '')
endforeach
failed_calls = executable('failed-calls', 'failed_calls.c', dependencies: standalone_support, link_args: failing)
test('failed-calls', failed_calls, env: environment, timeout: 300)
