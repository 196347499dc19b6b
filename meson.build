project(
  'ratemap',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.0.0',
  default_options: ['c_std=c11', 'warning_level=3', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  cc.get_supported_arguments(
    '-Wconversion',
    '-Wformat=2',
    '-Wmissing-prototypes',
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wundef',
    '-Wvla',
    '-Wwrite-strings',
  ),
  language: 'c',
)

if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif

public_includes = include_directories('include')
public_header = files('include/ratemap.h')
# A wheel holds the Python package and nothing else.
installs_library = not get_option('wheel')
if installs_library
  install_headers(public_header)
endif

subdir('lib')

if not get_option('library_only')
  # For programs only: Debian's jemalloc fails under dlopen. A sanitizer brings its own allocator.
  allocator_dep = []
  if get_option('b_sanitize') == 'none'
    allocator_dep = dependency('jemalloc')
  endif

  subdir('tools/cli')
  subdir('bench')
endif

# A module carries its own copy of the library, and exports none of it.
module_dep = declare_dependency(
  dependencies: ratemap_static_dep,
  link_args: '-Wl,--exclude-libs,ALL',
)
adapters = []
foreach adapter : ['nginx', 'apache', 'php', 'python']
  if get_option(adapter).enabled()
    adapters += adapter
    subdir('tools' / adapter)
  endif
endforeach

if get_option('library_only')
  has_tests = get_option('tests').allowed()
else
  has_tests = dependency('criterion', required: get_option('tests')).found()
endif
if has_tests
  subdir('tests')
endif
