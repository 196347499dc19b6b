# Meson's own interpreter, unless a native file names another, as pip's does.
python = import('python').find_installation(pure: false)

# For the tests and the benchmark.
configure_file(output: 'interpreter', command: ['echo', python.full_path()], capture: true)

native_sources = files(
  'native/arguments.c',
  'native/checks.c',
  'native/limiter.c',
  'native/decision.c',
  'native/errors.c',
  'native/module.c',
  'native/http.c',
  'native/upkeep.c',
)
subdir('ratemap')
