# Uses Meson's own interpreter, unless a native file (such as pip's) names another.
python = import('python').find_installation(pure: false)

# Tells the tests and the benchmark which interpreter to run.
configure_file(output: 'interpreter', command: ['echo', python.full_path()], capture: true)

native_sources = files(
  'native/checks.c',
  'native/decision.c',
  'native/errors.c',
  'native/explain.c',
  'native/headers.c',
  'native/http.c',
  'native/limiter.c',
  'native/listings.c',
  'native/module.c',
  'native/records.c',
  'native/refusal.c',
  'native/settlement.c',
  'native/store.c',
)
subdir('ratemap')
