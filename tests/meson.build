# Criterion reports a sanitizer's finding only if the process aborts.
environment = {
  'ASAN_OPTIONS': 'abort_on_error=1:halt_on_error=1',
  'UBSAN_OPTIONS': 'abort_on_error=1:halt_on_error=1:print_stacktrace=1',
  'TSAN_OPTIONS': 'halt_on_error=1:atexit_sleep_ms=0',
}
# qemu-user allocates through GLib, whose own allocator can hang a child forked beside other threads.
if meson.is_cross_build()
  environment += {'G_SLICE': 'always-malloc'}
endif
test_includes = include_directories('.')
sanitizer = get_option('b_sanitize')
is_slow = sanitizer != 'none' or get_option('b_coverage') or meson.is_cross_build()

# Give each test a timeout of 300 s or more. Meson's default of 30 s is too short for slow builds.
subdir('support')
subdir('structure')
subdir('faults')
subdir('release')
subdir('cluster/simulation')

# Sanitizers do not support the scheduler's own stacks and heap, and musl cannot switch stacks.
if sanitizer == 'none' and is_glibc
  subdir('concurrency/scheduler')
endif

if has_cli
  subdir('unit')
  subdir('cli')
  subdir('time_zones')
  subdir('bench')
  subdir('fuzz')
  subdir('docs/man')
  subdir('cluster/redis')
  if has_redis
    subdir('cluster/multi_host')
  endif
endif
