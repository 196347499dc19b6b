two_copies = executable(
  'two-copies',
  'two_copies.c',
  dependencies: [ratemap_static_dep, dependency('dl')],
)
test('two copies', two_copies, args: shared, env: environment, timeout: 300)

# A sanitizer, an emulator or a coverage count brings its own allocator, system calls and symbols.
if not is_slow
  quiet = executable('quiet-check', 'no_syscalls.c', dependencies: [ratemap_dep, dependency('dl')])
  test('quiet check', quiet, timeout: 300)
  stack_use = executable('stack-use', 'stack_use.c', dependencies: standalone_support)
  test('stack use', stack_use, timeout: 300)
  test('symbols', find_program('symbols.sh'), args: [public_header, shared, static], timeout: 300)
endif

group_scan = executable('group-scan', 'group_scan.c', dependencies: standalone_support)
test('group scan', group_scan, timeout: 300)
test('dependencies', find_program('python3'), args: files('dependencies.py'), timeout: 300)

foreach standard : ['c99', 'c11']
  program = executable(
    'header-' + standard,
    'public_header.c',
    dependencies: ratemap_dep,
    override_options: ['c_std=' + standard],
  )
  test('header as ' + standard, program, timeout: 300)
endforeach
if add_languages('cpp', native: false, required: false)
  source = import('fs').copyfile('public_header.c', 'public_header.cpp')
  program = executable('header-cpp', source, dependencies: ratemap_dep)
  test('header as c++', program, timeout: 300)
endif
