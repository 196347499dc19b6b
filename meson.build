project(
  'ratemap',
  'c',
  version: '1.1.0',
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

# A project that embeds ratemap gets the library alone, unless it asks for more.
wants = {}
foreach part : ['cli', 'man', 'tests']
  wants += {part: get_option(part).disable_auto_if(meson.is_subproject())}
endforeach

# For programs only: Debian's jemalloc fails under dlopen. Systems with musl may do without it.
is_glibc = cc.has_header_symbol('features.h', '__GLIBC__')
jemalloc = dependency('jemalloc', required: is_glibc ? wants['cli'] : false)

cli_needs = {}
has_cli = jemalloc.found() or not is_glibc
foreach name : ['json-c', 'libevent', 'ncursesw', 'zlib']
  cli_needs += {name: dependency(name, required: wants['cli'])}
  has_cli = has_cli and cli_needs[name].found()
endforeach

has_tests = wants['tests'].enabled()
if has_cli
  has_tests = dependency('criterion', required: wants['tests']).found()

  # A sanitizer brings its own allocator.
  allocator_dep = get_option('b_sanitize') == 'none' ? jemalloc : []
  subdir('tools/cli')
  subdir('completions')
endif

has_bench = has_cli and (has_tests or get_option('bench'))
if has_bench
  subdir('bench')
endif

scdoc = find_program('scdoc', native: true, required: wants['man'])
if scdoc.found()
  subdir('man')
endif

# An adapter links its own copy of the library, and exports none of it.
module_dep = declare_dependency(
  dependencies: ratemap_static_dep,
  link_args: '-Wl,--exclude-libs,ALL',
)
adapters = []
foreach adapter : ['nginx', 'apache', 'php', 'python', 'node', 'ruby', 'lua']
  if get_option(adapter).enabled()
    adapters += adapter
    subdir('adapters' / adapter)
  endif
endforeach

if has_tests
  subdir('tests')
endif

summary(
  {
    'Redis': has_redis,
    'TLS': has_tls,
    'JSON bodies': has_json,
    'command': has_cli,
    'Envoy': has_cli and has_envoy,
    'man pages': scdoc.found(),
    'adapters': adapters.length() > 0 ? ', '.join(adapters) : false,
    'tests': has_tests,
  },
  bool_yn: true,
)
