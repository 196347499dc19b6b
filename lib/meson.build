urcu = dependency('liburcu-bp', include_type: 'system')
xxhash = dependency('libxxhash', include_type: 'system').partial_dependency(compile_args: true)
cjson = dependency('libcjson', required: get_option('json'), include_type: 'system')
has_json = cjson.found()

lib_sources = []
subdir('base')
subdir('algorithm')
subdir('config')
subdir('region')
subdir('records')
subdir('counters')
subdir('engine')
subdir('fair_share')
subdir('handle')
subdir('check')
subdir('control')
subdir('cluster')
subdir('admin')
subdir('http')
subdir('worker')

optional_dependencies = redis_dependencies + (has_json ? [cjson] : [])
lib_dependencies = [urcu, xxhash, dependency('threads')] + optional_dependencies
lib_includes = [public_includes, include_directories('.')]

lib_arguments = cc.get_supported_arguments('-fno-plt', '-mtls-dialect=gnu2')
lib_arguments += '-DRATEMAP_VERSION="@0@"'.format(meson.project_version())
lib_arguments += '-DRATEMAP_HAS_JSON=@0@'.format(has_json.to_int())
if host_machine.cpu_family() == 'x86_64'
  lib_arguments += '-mcx16'
endif
if get_option('b_sanitize') != 'none'
  lib_arguments += '-DRATEMAP_SANITIZED'
endif

# gcc's `flatten` misses an algorithm's functions, which it reaches only through their table.
tuning = []
if cc.get_id() == 'gcc'
  tuning = [
    '-finline-limit=4000',
    '--param=large-function-growth=1000',
    '--param=inline-unit-growth=1000',
  ]

  # By default gcc clears a struct with `rep stos`, which takes about 5 ns to start.
  tuning += cc.get_supported_arguments(
    '-mmemset-strategy=vector_loop:256:noalign,libcall:-1:noalign',
  )

  # gcc 12 joins two words into a vector through the stack, and that load waits for both stores.
  tuning += '-fno-tree-slp-vectorize'
endif

# liburcu-bp must never be unloaded, and so neither may whatever loads it.
never_unload = '-Wl,-z,nodelete'

internal = static_library(
  'ratemap-internal',
  lib_sources,
  # `joined` below needs machine code, whatever flags the packager or an outer project has set.
  c_args: lib_arguments + tuning + '-fno-lto',
  override_options: ['b_lto=false', 'unity=off'],
  dependencies: lib_dependencies,
  include_directories: lib_includes,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)

internal_dep = declare_dependency(
  link_with: internal,
  compile_args: lib_arguments,
  dependencies: lib_dependencies,
  include_directories: lib_includes,
)

symbol_map = meson.current_source_dir() / 'ratemap.map'
shared = shared_library(
  'ratemap',
  link_whole: internal,
  dependencies: lib_dependencies,
  link_args: ['-Wl,--version-script=' + symbol_map, never_unload],
  link_depends: symbol_map,
  version: meson.project_version(),
  install: installs_library,
)

# An archive ignores visibility, so internal names would clash with the program's own. Join the
# objects into one, in which those names can be made local.
joined = custom_target(
  input: internal,
  output: 'joined.o',
  command: [cc.cmd_array(), '-r', '-nostdlib', '-Wl,--whole-archive', '@INPUT@', '-o', '@OUTPUT@'],
)
sealed = custom_target(
  input: joined,
  output: 'ratemap.o',
  command: [find_program('objcopy'), '--localize-hidden', '@INPUT@', '@OUTPUT@'],
)
static = static_library('ratemap', sealed, link_language: 'c', install: installs_library)

ratemap_dep = declare_dependency(link_with: shared, include_directories: public_includes)
ratemap_static_dep = declare_dependency(
  link_with: static,
  link_args: never_unload,
  dependencies: lib_dependencies,
  include_directories: public_includes,
)

meson.override_dependency('ratemap', ratemap_dep, static: false)
meson.override_dependency('ratemap', ratemap_static_dep, static: true)

if installs_library
  import('pkgconfig').generate(
    name: 'ratemap',
    description: 'Exact, lock-free rate limits shared by the processes of one host',
    libraries: ['-L${libdir}', '-lratemap'],
    libraries_private: ['-pthread', never_unload],
    requires_private: [urcu] + optional_dependencies,
  )
endif
