bench_includes = include_directories('.')
runner = static_library(
  'runner',
  'runner/process_group.c',
  'runner/arguments.c',
  'runner/job.c',
  'runner/main.c',
  'runner/round.c',
  'runner/support.c',
  'runner/traffic.c',
)
runner_dep = declare_dependency(
  link_with: runner,
  include_directories: bench_includes,
  dependencies: [cc.find_library('m'), dependency('threads')],
)

built_with = '@0@ @1@ -O@2@'.format(cc.get_id(), cc.version(), get_option('optimization'))

# Against the shared library, as programs use it.
bench_programs = [
  executable(
    'bench-runner',
    'subjects/built_in.c',
    'subjects/clients.c',
    'subjects/floor.c',
    'subjects/library.c',
    'subjects/mutex_table.c',
    'subjects/nginx.c',
    'subjects/records.c',
    'subjects/requests.c',
    'subjects/routes.c',
    'subjects/site.c',
    dependencies: [runner_dep, ratemap_dep, allocator_dep, xxhash],
  ),
  executable('bench-load', 'nginx/load.c', dependencies: [runner_dep, allocator_dep]),
  executable(
    'bench-region',
    'region.c',
    c_args: '-DBUILT_WITH="@0@"'.format(built_with),
    dependencies: [runner_dep, ratemap_dep, allocator_dep, dependency('dl')],
  ),
  executable(
    'bench-cluster',
    'cluster/hosts.c',
    'cluster/load.c',
    'cluster/main.c',
    'cluster/overshoot.c',
    'cluster/report.c',
    dependencies: [runner_dep, ratemap_dep, allocator_dep],
  ),
]

hiredis = dependency('hiredis', required: false, include_type: 'system')
if hiredis.found()
  executable('bench-redis', 'subjects/redis.c', dependencies: [runner_dep, allocator_dep, hiredis])
endif

# folly's pkg-config file leaves out what its headers need. Its prefix also has the jemalloc and the
# C++ library that it was built for.
folly = get_option('folly')
if folly != ''
  add_languages('cpp', native: false)
  folly_arguments = ['-isystem', folly / 'include', '-DGLOG_USE_GLOG_EXPORT', '-DNDEBUG']
  if host_machine.cpu_family() == 'x86_64'
    folly_arguments += '-msse4.2'
  endif
  executable(
    'bench-folly',
    'subjects/folly.cpp',
    cpp_args: folly_arguments,
    link_args: ['-L' + folly / 'lib', '-ljemalloc', '-lfolly', '-lglog', '-lfmt'],
    build_rpath: folly / 'lib',
    dependencies: [runner_dep, xxhash],
    override_options: ['cpp_std=c++20', 'optimization=3'],
  )
endif
